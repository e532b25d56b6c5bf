"""A frozen Hugging Face model in front of the stochastic layers. It is part of the prior."""
