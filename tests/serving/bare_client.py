"""Calls SavedModels in a process that has TensorFlow alone: JSON requests in, scores out."""

import json
import sys

# An entry of None makes any import of that package fail.
sys.modules.update(dict.fromkeys(["din_plugin", "deepctr", "tf_keras", "tensorflow_recommenders"]))

import tensorflow as tf  # noqa: E402

models, answers = {}, []
for folder, name, inputs in json.load(sys.stdin):
    if folder not in models:
        models[folder] = tf.saved_model.load(folder)
    signature = models[folder].signatures[name]
    specs = signature.structured_input_signature[1]
    tensors = {key: tf.constant(value, specs[key].dtype) for key, value in inputs.items()}
    try:
        answers.append(signature(**tensors)["score"].numpy().tolist())
    except tf.errors.InvalidArgumentError as error:
        answers.append(error.message)
json.dump(answers, sys.stdout)
