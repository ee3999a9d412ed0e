"""The parts of make_caffe_goldens.py. They run in the Caffe environment."""
