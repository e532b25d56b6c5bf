"""How fast is esbounds?"""
