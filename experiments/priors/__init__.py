"""Which kind of prior is best?"""
