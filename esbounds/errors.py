"""The errors that the command line turns into one message."""


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the cure."""


class TrainingDiverged(ArithmeticError):
    """The objective stopped being finite. The run keeps its last good checkpoint."""


class VerificationFailed(Exception):
    """A saved certificate does not follow from its own recorded inputs."""
