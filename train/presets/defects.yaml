# Classifies your own images, from a directory with one subdirectory per class. A few images per class suffice.
name: defects
network: {kind: trunk, outputs: 128, normalise: true, width: 160, height: 160, depth: 4, frozen: 3}
distance: euclidean
loss: contrastive
miner: all
margin: {start: 1.2}
stream: {kind: classes, classes: 8, images: 3}
augment: {rotate: 10, shift: 0.15, zoom: 0.15, light: 0.3, mirror: true, flip: true}
split: {by: part, test: 0.2, validation: 0.2}
epochs: 8
steps: 15
learning_rate: 0.0003
