"""Where training runs: the CPU, a GPU, several devices or several machines."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from din_plugin.errors import DinError, require_one_of
from din_plugin.experiments.settings import POLICIES, require_count

import tensorflow as tf
from tensorflow import keras

DEVICES = ("auto", "cpu", "gpu")


@dataclass(frozen=True)
class Placement:
    """The devices of a run. `choose_devices` makes one.

    Attributes:
        kind: "CPU" or "GPU".
        strategy: The `tf.distribute` strategy, or None for one device.
    """

    kind: str = "CPU"
    strategy: Any = None

    @property
    def replicas(self) -> int:
        """The number of devices that share each batch, on all machines together."""
        return self.strategy.num_replicas_in_sync if self.strategy else 1

    @property
    def workers(self) -> int:
        """The number of processes."""
        return self.replicas // len(self.strategy.extended.worker_devices) if self.strategy else 1

    @property
    def is_writer(self) -> bool:
        """Whether this is the one process that writes files and shows progress."""
        return self.workers == 1 or bool(self.strategy.extended.should_checkpoint)

    def __str__(self) -> str:
        name = self.kind
        if self.kind == "GPU":
            details = tf.config.experimental.get_device_details(_gpus()[0])
            name = f"GPU ({details.get('device_name', 'unknown model')})"
        workers = f" on {self.workers} workers" if self.workers > 1 else ""
        return name if self.replicas == 1 else f"{self.replicas} x {name}{workers}"

    def local(self) -> AbstractContextManager[Any]:
        """A scope that keeps work off the GPU, if there is one and the CPU was chosen."""
        return tf.device("/CPU:0") if self.kind == "CPU" and _gpus() else nullcontext()

    def scope(self) -> AbstractContextManager[Any]:
        """The scope in which to make the variables that will train."""
        return self.strategy.scope() if self.strategy else self.local()


def choose_devices(
    device: str = "auto", replicas: int = 1, strategy: Any = None, deterministic: bool = False
) -> Placement:
    """Picks the devices. Call it before TensorFlow has run anything.

    If `TF_CONFIG` lists several workers, they train together, each with all its GPUs.

    Args:
        device: "gpu", "cpu", or "auto" for a GPU when TensorFlow sees one.
        replicas: How many devices of this machine share each batch.
        strategy: A `tf.distribute` strategy of your own, in place of the two above.
        deterministic: Makes GPU kernels repeat exactly, for the rest of the process. It is slower.
    """
    require_one_of("device", device, DEVICES)
    require_count("replicas", replicas)
    if device == "gpu" and not _gpus():
        raise DinError(
            "A GPU was asked for, but TensorFlow sees none. Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, and install din-plugin's `gpu` extra, or use `--device cpu`."
        )
    for gpu in _gpus():
        with suppress(RuntimeError, ValueError):  # Already in use, as its owner set it up.
            tf.config.experimental.set_memory_growth(gpu, True)
    if deterministic:
        tf.config.experimental.enable_op_determinism()
    if strategy is None and tf.distribute.has_strategy():
        raise DinError("Pass the strategy as `strategy=`, from outside its `scope()`.")
    if strategy is not None:
        first = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0])
        return Placement(first.device_type or "CPU", strategy)
    kind = "GPU" if device != "cpu" and _gpus() else "CPU"
    if _workers_in_tf_config() > 1:
        if replicas > 1:
            raise DinError("With TF_CONFIG each worker uses all its GPUs. Drop `--replicas`.")
        return Placement(kind, _join_cluster(kind))
    return Placement(kind, _mirrored(kind, replicas) if replicas > 1 else None)


@contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """Layers made inside take this precision."""
    earlier = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy(POLICIES[precision])
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(earlier)


def _gpus() -> list[Any]:
    return tf.config.get_visible_devices("GPU")


def _mirrored(kind: str, replicas: int) -> Any:
    if kind == "CPU":
        with suppress(RuntimeError):  # Too late to split the CPU, which the count below reports.
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0],
                [tf.config.LogicalDeviceConfiguration()] * replicas,
            )
    found = tf.config.list_logical_devices(kind)
    if len(found) < replicas:
        raise DinError(
            f"{replicas} replicas were asked for, but TensorFlow has {len(found)} {kind} "
            "device(s). Ask for fewer. A CPU can be split only before TensorFlow runs anything."
        )
    return tf.distribute.MirroredStrategy([device.name for device in found[:replicas]])


def _workers_in_tf_config() -> int:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        if set(cluster) - {"chief", "worker"}:
            raise ValueError("only `chief` and `worker` tasks are supported")
        count = sum(len(addresses) for addresses in cluster.values())
        if count > 1:
            cluster[config["task"]["type"]][int(config["task"]["index"])]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DinError(
            f"TF_CONFIG cannot be used ({type(error).__name__}: {error}). Unset it, or write it as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        ) from None
    return count


@cache
def _join_cluster(kind: str) -> Any:
    try:
        if kind == "CPU":
            tf.config.set_visible_devices([], "GPU")
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (RuntimeError, tf.errors.OpError) as error:
        raise DinError(
            f"Could not join the workers in TF_CONFIG: {error} Check that this worker's port is "
            "free, and call `choose_devices` before TensorFlow runs anything."
        ) from None
