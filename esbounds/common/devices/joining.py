"""Joining the job that the environment names. Only the command line does; Python users call JAX."""

import os
import re
from collections.abc import Mapping
from typing import Any

import jax

from esbounds.errors import InputError

_CLUSTERS = {"auto": None, "slurm": "slurm", "ompi": "ompi"}
_SECONDS_TO_DETECT = 300  # as in JAX
_FORMS = "slurm, ompi, auto, or the HOST:PORT of process 0"


def join(environment: Mapping[str, str]) -> None:
    arguments = _arguments(environment)
    if jax.distributed.is_initialized():
        return
    # It would swallow SIGTERM, to give notice to a training loop that asks. Ours can resume.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        address = arguments.get("coordinator_address") or _detected(**arguments)
        # By default JAX listens on every interface.
        own = environment.get("JAX_COORDINATOR_BIND_ADDRESS", address)
        jax.distributed.initialize(**arguments, coordinator_bind_address=own)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot join the job of ESBOUNDS_DISTRIBUTED={environment['ESBOUNDS_DISTRIBUTED']} "
            f"({error}); start the command in every process of one, or unset the variable"
        ) from error


def _detected(cluster_detection_method: str | None) -> str | None:
    """The address at which JAX will look for process 0. It has no public way to ask."""
    from jax._src.clusters import ClusterEnv

    given = os.environ.get("JAX_COORDINATOR_ADDRESS")
    return ClusterEnv.auto_detect_unset_distributed_params(
        given, None, None, None, cluster_detection_method, _SECONDS_TO_DETECT
    )[0]


def _arguments(environment: Mapping[str, str]) -> dict[str, Any]:
    asked = environment["ESBOUNDS_DISTRIBUTED"]
    if asked in _CLUSTERS:
        return {"cluster_detection_method": _CLUSTERS[asked]}
    if not (address := re.fullmatch(r"\S+:([0-9]{1,5})", asked)) or not 0 < int(address[1]) < 2**16:
        raise InputError(f"ESBOUNDS_DISTRIBUTED must be {_FORMS}, not {asked!r}")
    count, index = (environment.get(f"ESBOUNDS_PROCESS_{name}", "") for name in ("COUNT", "INDEX"))
    if not (count.isdecimal() and index.isdecimal() and int(index) < int(count)):
        raise InputError(
            "with an address in ESBOUNDS_DISTRIBUTED, set ESBOUNDS_PROCESS_COUNT, and "
            f"ESBOUNDS_PROCESS_INDEX from 0 to one less; they are {count!r} and {index!r}"
        )
    return {
        "coordinator_address": asked,
        "num_processes": int(count),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
    }
