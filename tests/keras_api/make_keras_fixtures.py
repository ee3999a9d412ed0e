"""Has real Keras write the fixtures of test_keras_files.py. Run it from the folder `tests`:

KERAS_BACKEND=jax python -m keras_api.make_keras_fixtures
"""

from pathlib import Path

import keras
import numpy as np

from keras_api.small_models import classifier, labels, numbers

folder = Path(__file__).with_name("fixtures")
keras.utils.set_random_seed(0)
model = classifier(keras, keras.optimizers.Adam(0.05, amsgrad=True))
arguments = dict(x=numbers(12, 4), y=labels(12), batch_size=4, shuffle=False, verbose=0)
model.fit(**arguments)
model.save(folder / "keras_3.keras")
model.save_weights(folder / "keras_3.weights.h5")
model.fit(**arguments)
np.savez(folder / "keras_3.npz", *model.get_weights())
