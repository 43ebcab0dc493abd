"""What a study of a user's own PyTorch module does differently. PyTorch loads only for one."""
