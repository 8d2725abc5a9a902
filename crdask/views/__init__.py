"""Views: from samples as they were read to the features that the candidates work on."""
