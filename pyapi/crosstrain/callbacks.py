"""Objects that `fit`, `evaluate` and `predict` tell of their progress."""

from crosstrain._keras.callbacks.averages import SwapEMAWeights
from crosstrain._keras.callbacks.base import Callback, History
from crosstrain._keras.callbacks.checkpoints import BackupAndRestore, ModelCheckpoint
from crosstrain._keras.callbacks.csv_logger import CSVLogger
from crosstrain._keras.callbacks.monitors import EarlyStopping, ReduceLROnPlateau
from crosstrain._keras.callbacks.own_loops import CallbackList, ProgbarLogger
from crosstrain._keras.callbacks.remote import RemoteMonitor
from crosstrain._keras.callbacks.simple import LambdaCallback, LearningRateScheduler, TerminateOnNaN
from crosstrain._keras.callbacks.tensorboard import TensorBoard

__all__ = [
    "BackupAndRestore",
    "CSVLogger",
    "Callback",
    "CallbackList",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "RemoteMonitor",
    "SwapEMAWeights",
    "TensorBoard",
    "TerminateOnNaN",
]
