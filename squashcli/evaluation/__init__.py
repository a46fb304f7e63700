"""How well models do: measures, ROC curves and comparisons."""
