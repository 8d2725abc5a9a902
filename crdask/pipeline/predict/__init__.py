"""Prediction: from a stored choice or an exported model to labels."""
