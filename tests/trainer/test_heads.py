from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from histovote.trainer.balancing import ORIGINAL, VIEWS, balanced_views, patient_weights, view_of
from histovote.trainer.heads import (
    PADDING,
    HeadOptions,
    Job,
    batch_schedule,
    dense_logits,
    initial_head,
    train_heads,
)
from histovote.trainer.replicas import choose_replicas

OPTIONS = HeadOptions(
    epochs=6, batch_size=32, hidden_units=16, dropout=0, l2=0.01, learning_rate=0.003, decay=0.9
)
LABELS = np.arange(100) % 3
FEATURES = (np.random.default_rng(0).normal(size=(100, 24)) + np.eye(3, 24)[LABELS] * 3).astype(
    np.float32
)
JOB = Job(range(75), range(75, 100), seed=3)


def train(jobs, options=OPTIONS, features=FEATURES):
    return list(train_heads(features, LABELS, jobs, options, choose_replicas("cpu")))


def test_the_compiled_loop_follows_plain_keras():
    penalty = keras.regularizers.L2(OPTIONS.l2)
    model = keras.Sequential(
        [
            keras.Input([24]),
            keras.layers.Dense(16, "relu", kernel_regularizer=penalty),
            keras.layers.Dense(3, "softmax", kernel_regularizer=penalty),
        ]
    )
    model.set_weights(initial_head(24, 3, OPTIONS, JOB.seed))
    model.compile(keras.optimizers.Adam(), "sparse_categorical_crossentropy")
    for epoch, batches in enumerate(batch_schedule(JOB, OPTIONS, 75)):
        model.optimizer.learning_rate = OPTIONS.learning_rate * OPTIONS.decay**epoch
        for batch in batches:
            rows = batch[batch != PADDING]
            model.train_on_batch(FEATURES[rows], LABELS[rows])
    [trained] = train([JOB])
    for found, expected in zip(trained.head, model.get_weights(), strict=True):
        assert found == pytest.approx(expected, abs=2e-5)
    assert trained.probabilities == pytest.approx(model(FEATURES[75:]).numpy(), abs=1e-5)
    assert trained.curves[-1, 2] == pytest.approx(
        np.mean(trained.probabilities.argmax(axis=1) == LABELS[75:])
    )


def test_a_head_depends_on_its_own_training_rows_alone():
    options = replace(OPTIONS, dropout=0.5)
    job = Job(range(10, 50), range(75, 80), seed=1)
    changed = FEATURES.copy()
    changed[:10], changed[50:] = 99, -99
    [alone], [*_, among] = train([job], options), train([JOB, JOB, job], options, changed)
    assert all(map(np.array_equal, alone.head, among.head))
    assert not np.allclose(alone.head[0], train([job])[0].head[0])


def test_the_eight_views_differ():
    pixels = np.arange(9).reshape(3, 3, 1)
    assert len({view_of(pixels, view).tobytes() for view in range(VIEWS)}) == 8
    assert np.array_equal(view_of(pixels, ORIGINAL), pixels)


def test_views_of_the_chosen_images_top_up_the_smaller_class():
    labels, digests = np.array([0] * 4 + [1] * 11), [f"{index:04x}" for index in range(15)]
    pairs = balanced_views(np.arange(1, 15), labels, digests)
    assert np.bincount([labels[image] for image, _ in pairs]).tolist() == [11, 11]
    assert len(set(pairs)) == 22
    assert {image for image, view in pairs if view != ORIGINAL} == {1, 2, 3}


def test_a_linear_head_converges_to_weighted_logistic_regression():
    weights = patient_weights(LABELS[:75], (np.arange(75) ** 0.5).astype(int).astype(str))
    options = HeadOptions(
        400,
        75,
        hidden_units=0,
        dropout=0,
        l2=0.05,
        learning_rate=0.1,
        decay=0.997,
        standardise=True,
    )
    features = FEATURES * 40 + 300
    [trained] = train([replace(JOB, weights=weights.tolist())], options, features)
    spread = np.sqrt(np.cov(features[:75].T, aweights=weights, ddof=0).diagonal())
    scaled = (features - 300) / (spread + 0.05 * spread.mean())
    plain = LogisticRegression(C=1 / (2 * 0.05 * 75), tol=1e-8).fit(
        scaled[:75], LABELS[:75], weights
    )
    assert trained.probabilities == pytest.approx(plain.predict_proba(scaled[75:]), abs=2e-3)
    assert softmax(dense_logits(trained.head, features[75:]), axis=1) == pytest.approx(
        trained.probabilities, abs=1e-4
    )


def test_weights_even_out_classes_and_patients():
    assert patient_weights(np.array([0, 0, 0, 0, 1]), np.array(list("aaabc"))) == pytest.approx(
        np.array([1, 1, 1, 3, 6]) * 5 / 12
    )
