"""How far each modality can be trusted, estimated without labels."""
