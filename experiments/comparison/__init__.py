"""Where do the Efron-Stein and Gibbs bounds beat their rivals?"""
