"""What is trained: a small transformer, and Hugging Face models with an adapter."""
