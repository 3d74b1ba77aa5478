# FaceNet (Schroff, Kalenichenko and Philbin 2015) on the pretrained backbone.
name: facenet
network: {kind: trunk, outputs: 128, normalise: true, width: 96, height: 112, depth: 5, frozen: 4}
distance: squared-euclidean
loss: triplet
miner: semi-hard
margin: {start: 0.2}
stream: {kind: classes, classes: 10, images: 4}
augment: {rotate: 10, shift: 0.06, zoom: 0.1, light: 0.2, mirror: true}
split: {by: class, test: 0.125, validation: 0.125}
epochs: 10
steps: 20
learning_rate: 0.0003
