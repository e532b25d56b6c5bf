"""The experiments behind the manual's figures. README.md here lists them."""
