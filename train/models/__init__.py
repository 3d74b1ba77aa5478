"""Keras models: the pretrained backbone, the patch encoder and the whole-image networks."""
