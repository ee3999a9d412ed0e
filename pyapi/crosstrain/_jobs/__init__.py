"""What the Caffe and cuda-convnet front ends have in common."""
