"""Making a run on labelled examples: by training a network, or by importing its posterior."""
