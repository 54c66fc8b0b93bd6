"""From raw columns to a network's inputs and targets. What is learned from rows is a summary, and summaries add up."""
