"""Fine-tuning the patch encoder on one station's exemplars."""
