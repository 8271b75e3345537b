"""What a model is asked to do, on arrays alone: classes and captions, and the classifier that answers."""
