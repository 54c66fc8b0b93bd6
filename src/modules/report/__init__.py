"""What a model has learned, and how well: explanations, checks of a fit, and the HTML report."""
