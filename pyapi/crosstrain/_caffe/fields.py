"""The names, numbers, types and defaults of the fields in Caffe's files.

A field is "number name type". A type ends in * if it repeats, in ** if it is also packed, and in
=value if its default is not zero.
"""

# Values are numbered by their place, and "-" holds a place.
ENUMS = {
    "Phase": "TRAIN TEST",
    "Engine": "DEFAULT CAFFE CUDNN",
    "VarianceNorm": "FAN_IN FAN_OUT AVERAGE",
    "SnapshotFormat": "HDF5 BINARYPROTO",
    "SolverMode": "CPU GPU",
    "SolverType": "SGD NESTEROV ADAGRAD RMSPROP ADADELTA ADAM",
    "ShareMode": "STRICT PERMISSIVE",
    "Normalization": "FULL VALID BATCH_SIZE NONE",
    "Database": "LEVELDB LMDB",
    "EltwiseOperation": "PROD SUM MAX",
    "Norm": "- L1 L2",
    "NormRegion": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "PoolMethod": "MAX AVE STOCHASTIC",
    "RoundMode": "CEIL FLOOR",
    "ReductionOperation": "- SUM ASUM SUMSQ MEAN",
    "V1Type": """NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA
        HDF5_OUTPUT IM2COL IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS
        POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH WINDOW_DATA ELTWISE POWER
        SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA SLICE MVN
        ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION""",
}

MESSAGES = {
    "Shape": "1 dim int64**",
    "Blob": """1 num int32, 2 channels int32, 3 height int32, 4 width int32, 5 data float**,
        6 diff float**, 7 shape Shape, 8 double_data double**, 9 double_diff double**""",
    # A blob's packed values as they lie in the file, for moving millions at a time.
    "RawBlob": "5 data bytes, 8 double_data bytes",
    "Datum": """1 channels int32, 2 height int32, 3 width int32, 4 data bytes, 5 label int32,
        6 float_data float*, 7 encoded bool""",
    "Filler": """1 type string=constant, 2 value float, 3 min float, 4 max float=1, 5 mean float,
        6 std float=1, 7 sparse int32=-1, 8 variance_norm VarianceNorm""",
    "State": "1 phase Phase=TEST, 2 level int32, 3 stage string*",
    "Rule": """1 phase Phase, 2 min_level int32, 3 max_level int32, 4 stage string*,
        5 not_stage string*""",
    "ParamSpec": "1 name string, 2 share_mode ShareMode, 3 lr_mult float=1, 4 decay_mult float=1",
    "Net": """1 name string, 2 layers V1Layer*, 3 input string*, 4 input_dim int32*,
        5 force_backward bool, 6 state State, 7 debug_info bool, 8 input_shape Shape*,
        100 layer Layer*""",
    "Layer": """1 name string, 2 type string, 3 bottom string*, 4 top string*, 5 loss_weight float*,
        6 param ParamSpec*, 7 blobs Blob*, 8 include Rule*, 9 exclude Rule*, 10 phase Phase,
        11 propagate_down bool*""",
    "V1Layer": """1 layer V0Layer, 2 bottom string*, 3 top string*, 4 name string, 5 type V1Type,
        6 blobs Blob*, 7 blobs_lr float*, 8 weight_decay float*, 32 include Rule*, 33 exclude Rule*,
        35 loss_weight float*, 1001 param string*, 1002 blob_share_mode ShareMode*""",
    "V0Layer": "1 name string",
    "Solver": """1 train_net string, 2 test_net string*, 3 test_iter int32*, 4 test_interval int32,
        5 base_lr float, 6 display int32, 7 max_iter int32, 8 lr_policy string, 9 gamma float,
        10 power float, 11 momentum float, 12 weight_decay float, 13 stepsize int32,
        14 snapshot int32, 15 snapshot_prefix string, 16 snapshot_diff bool,
        17 solver_mode SolverMode=GPU, 18 device_id int32, 19 test_compute_loss bool,
        20 random_seed int64=-1, 21 train_net_param Net, 22 test_net_param Net*, 23 debug_info bool,
        24 net string, 25 net_param Net, 26 train_state State, 27 test_state State*,
        28 snapshot_after_train bool=true, 29 regularization_type string=L2,
        30 solver_type SolverType, 31 delta float=1e-8, 32 test_initialization bool=true,
        33 average_loss int32=1, 34 stepvalue int32*, 35 clip_gradients float=-1,
        36 iter_size int32=1, 37 snapshot_format SnapshotFormat=BINARYPROTO,
        38 rms_decay float=0.99, 39 momentum2 float=0.999, 40 type string=SGD,
        41 layer_wise_reduce bool=true, 42 weights string*""",
    # Caffe skips the last field, which is crosstrain's own.
    "SolverState": """1 iter int32, 2 learned_net string, 3 history Blob*, 4 current_step int32,
        7001 crosstrain Continuation""",
    "Continuation": """1 seed uint64, 2 layer string*, 3 position uint64*, 4 recent_loss double*,
        5 loss_scale float, 6 finite_steps int32""",
}

_OLD_TRANSFORM = "2 scale float=1, 3 mean_file string, 5 crop_size uint32, 6 mirror bool"
_AFFINE = "2 scale float=1, 3 shift float"

# Each NAME_param of a layer: its number, its number in a V1 layer or 0, and its fields.
LAYER_OPTIONS = {
    "transform": (
        (100, 36),
        """1 scale float=1, 2 mirror bool, 3 crop_size uint32, 4 mean_file string,
        5 mean_value float*, 6 force_color bool, 7 force_gray bool""",
    ),
    "loss": (
        (101, 42),
        "1 ignore_label int32, 2 normalize bool, 3 normalization Normalization=VALID",
    ),
    "accuracy": ((102, 27), "1 top_k uint32=1, 2 axis int32=1, 3 ignore_label int32"),
    "argmax": ((103, 23), "1 out_max_val bool, 2 top_k uint32=1, 3 axis int32"),
    "concat": ((104, 9), "1 concat_dim uint32=1, 2 axis int32=1"),
    "contrastive_loss": ((105, 40), "1 margin float=1, 2 legacy_version bool"),
    "convolution": (
        (106, 10),
        """1 num_output uint32, 2 bias_term bool=true, 3 pad uint32*, 4 kernel_size uint32*,
        5 group uint32=1, 6 stride uint32*, 7 weight_filler Filler, 8 bias_filler Filler,
        9 pad_h uint32, 10 pad_w uint32, 11 kernel_h uint32, 12 kernel_w uint32, 13 stride_h uint32,
        14 stride_w uint32, 15 engine Engine, 16 axis int32=1, 17 force_nd_im2col bool,
        18 dilation uint32*""",
    ),
    "data": (
        (107, 11),
        f"""1 source string, 4 batch_size uint32, 7 rand_skip uint32, 8 backend Database,
        9 force_encoded_color bool, 10 prefetch uint32=4, {_OLD_TRANSFORM}""",
    ),
    "dropout": ((108, 12), "1 dropout_ratio float=0.5"),
    "dummy_data": (
        (109, 26),
        """1 data_filler Filler*, 2 num uint32*, 3 channels uint32*, 4 height uint32*,
        5 width uint32*, 6 shape Shape*""",
    ),
    "eltwise": (
        (110, 24),
        "1 operation EltwiseOperation=SUM, 2 coeff float*, 3 stable_prod_grad bool=true",
    ),
    "exp": ((111, 41), f"1 base float=-1, {_AFFINE}"),
    "hdf5_data": ((112, 13), "1 source string, 2 batch_size uint32, 3 shuffle bool"),
    "hdf5_output": ((113, 14), "1 file_name string"),
    "hinge_loss": ((114, 29), "1 norm Norm=L1"),
    "image_data": (
        (115, 15),
        f"""1 source string, 4 batch_size uint32=1, 7 rand_skip uint32, 8 shuffle bool,
        9 new_height uint32, 10 new_width uint32, 11 is_color bool=true, 12 root_folder string,
        {_OLD_TRANSFORM}""",
    ),
    "infogain_loss": ((116, 16), "1 source string, 2 axis int32=1"),
    "inner_product": (
        (117, 17),
        """1 num_output uint32, 2 bias_term bool=true, 3 weight_filler Filler, 4 bias_filler Filler,
        5 axis int32=1, 6 transpose bool""",
    ),
    "lrn": (
        (118, 18),
        """1 local_size uint32=5, 2 alpha float=1, 3 beta float=0.75, 4 norm_region NormRegion,
        5 k float=1, 6 engine Engine""",
    ),
    "memory_data": (
        (119, 22),
        "1 batch_size uint32, 2 channels uint32, 3 height uint32, 4 width uint32",
    ),
    "mvn": (
        (120, 34),
        "1 normalize_variance bool=true, 2 across_channels bool, 3 eps float=1e-9",
    ),
    "pooling": (
        (121, 19),
        """1 pool PoolMethod, 2 kernel_size uint32, 3 stride uint32=1, 4 pad uint32,
        5 kernel_h uint32, 6 kernel_w uint32, 7 stride_h uint32, 8 stride_w uint32, 9 pad_h uint32,
        10 pad_w uint32, 11 engine Engine, 12 global_pooling bool, 13 round_mode RoundMode""",
    ),
    "power": ((122, 21), f"1 power float=1, {_AFFINE}"),
    "relu": ((123, 30), "1 negative_slope float, 2 engine Engine"),
    "sigmoid": ((124, 38), "1 engine Engine"),
    "softmax": ((125, 39), "1 engine Engine, 2 axis int32=1"),
    "slice": ((126, 31), "1 slice_dim uint32=1, 2 slice_point uint32*, 3 axis int32=1"),
    "tanh": ((127, 37), "1 engine Engine"),
    "threshold": ((128, 25), "1 threshold float"),
    "window_data": (
        (129, 20),
        f"""1 source string, 4 batch_size uint32, 7 fg_threshold float=0.5,
        8 bg_threshold float=0.5, 9 fg_fraction float=0.25, 10 context_pad uint32,
        11 crop_mode string=warp, 12 cache_images bool, 13 root_folder string, {_OLD_TRANSFORM}""",
    ),
    "python": (
        (130, 0),
        "1 module string, 2 layer string, 3 param_str string, 4 share_in_parallel bool",
    ),
    "prelu": ((131, 0), "1 filler Filler, 2 channel_shared bool"),
    "spp": ((132, 0), "1 pyramid_height uint32, 2 pool PoolMethod, 6 engine Engine"),
    "reshape": ((133, 0), "1 shape Shape, 2 axis int32, 3 num_axes int32=-1"),
    "log": ((134, 0), f"1 base float=-1, {_AFFINE}"),
    "flatten": ((135, 0), "1 axis int32=1, 2 end_axis int32=-1"),
    "reduction": ((136, 0), "1 operation ReductionOperation=SUM, 2 axis int32, 3 coeff float=1"),
    "embed": (
        (137, 0),
        """1 num_output uint32, 2 input_dim uint32, 3 bias_term bool=true, 4 weight_filler Filler,
        5 bias_filler Filler""",
    ),
    "tile": ((138, 0), "1 axis int32=1, 2 tiles int32"),
    "batch_norm": (
        (139, 0),
        "1 use_global_stats bool, 2 moving_average_fraction float=0.999, 3 eps float=1e-5",
    ),
    "elu": ((140, 0), "1 alpha float=1"),
    "bias": ((141, 0), "1 axis int32=1, 2 num_axes int32=1, 3 filler Filler"),
    "scale": (
        (142, 0),
        """1 axis int32=1, 2 num_axes int32=1, 3 filler Filler, 4 bias_term bool,
        5 bias_filler Filler""",
    ),
    "input": ((143, 0), "1 shape Shape*"),
    "crop": ((144, 0), "1 axis int32=2, 2 offset uint32*"),
    "parameter": ((145, 0), "1 shape Shape"),
    "recurrent": (
        (146, 0),
        """1 num_output uint32, 2 weight_filler Filler, 3 bias_filler Filler, 4 debug_info bool,
        5 expose_hidden bool""",
    ),
    "swish": ((147, 0), "1 beta float=1"),
    "clip": ((148, 0), "1 min float, 2 max float"),
}
