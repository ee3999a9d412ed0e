"""Has real Keras write the fixtures of test_keras_files.py. Run it from the folder `tests`:

KERAS_BACKEND=jax python -m keras_api.make_keras_fixtures

On any other backend, it writes a model of that backend and release, with its JSON.
"""

from pathlib import Path

import keras
import numpy as np

from keras_api.small_models import classifier, labels, numbers

folder = Path(__file__).with_name("fixtures")
keras.utils.set_random_seed(0)
arguments = dict(x=numbers(12, 4), y=labels(12), batch_size=4, shuffle=False, verbose=0)
if keras.backend.backend() == "jax":
    name, model = "keras_3", classifier(keras, keras.optimizers.Adam(0.05, amsgrad=True))
else:
    name, start = f"{keras.backend.backend()}_{keras.__version__}", keras.Input((4,))
    x = keras.layers.Dense(4, kernel_initializer=keras.initializers.Identity())(start)
    x = keras.layers.GRU(3)(keras.layers.Reshape((2, 2))(x))
    model = keras.Model(start, keras.layers.Softmax()(x))
    model.compile(keras.optimizers.Nadam(0.05), "sparse_categorical_crossentropy")
model.fit(**arguments)
model.save(folder / f"{name}.keras")
if name == "keras_3":
    model.save_weights(folder / "keras_3.weights.h5")
else:
    (folder / f"{name}.json").write_text(model.to_json())
model.fit(**arguments)
np.savez(folder / f"{name}.npz", *model.get_weights())
