"""pycaffe's Net, on any backend. It needs protobuf, lmdb and h5py.

from crosstrain import caffe

net = caffe.Net("deploy.prototxt", "trained.caffemodel", caffe.TEST)
net.blobs["data"].data[...] = images
probabilities = net.forward()["prob"]
"""

from crosstrain._caffe.mode import set_device, set_mode_cpu, set_mode_gpu
from crosstrain._caffe.net import Blob, Net
from crosstrain._caffe.schema import TEST, TRAIN
from crosstrain._training.randomness import set_seed as set_random_seed

__all__ = [
    "TEST",
    "TRAIN",
    "Blob",
    "Net",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
]
