"""Finding each sample's subject, such as its patient, in columns and IDs."""
