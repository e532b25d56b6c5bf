"""Do the bounds hold?"""
