"""A network of nested objects, with state that its forward pass updates, is trained on exclusive or."""

import copy

import numpy as np

import zymase as zy
from tests.support import assert_same, finite_differences


class Dense:
    def __init__(self, rng, inputs, outputs, activation=None):
        self.weight, self.bias, self.activation = rng.normal(size=(inputs, outputs)), np.zeros(outputs), activation

    def forward(self, x, training):
        y = x @ self.weight + self.bias
        return self.activation(y) if self.activation else y


class BatchNorm:
    def __init__(self, size):
        self.weight, self.bias = np.ones(size), np.zeros(size)
        self.mean, self.variance, self.momentum, self.batches = np.zeros(size), np.ones(size), 0.1, 0

    def forward(self, x, training):
        mean, variance = (x.mean(axis=0), x.var(axis=0)) if training else (self.mean, self.variance)
        if training:
            self.mean += self.momentum * (mean - self.mean)
            self.variance = (1 - self.momentum) * self.variance + self.momentum * variance
            self.batches += 1
        return self.weight * (x - mean) / np.sqrt(variance + 1e-5) + self.bias


class Network:
    def __init__(self, *layers):
        self.layers = layers

    def predict(self, x, training=False):
        for layer in self.layers:
            x = layer.forward(x, training)
        odds = np.exp(x - x.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def loss(self, x, labels):
        return -np.mean(np.log(self.predict(x, training=True)[np.arange(len(x)), labels]))


def _problem():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 2))
    network = Network(Dense(rng, 2, 3, np.tanh), BatchNorm(3), Dense(rng, 3, 2))
    return network, x, ((x[:, 0] > 0) ^ (x[:, 1] > 0)).astype(int)


def _train(network, x, labels, steps):
    for _ in range(steps):
        slopes = zy.grad(Network.loss)(network, x, labels)
        for layer, slope in zip(network.layers, slopes.layers, strict=True):
            layer.weight -= 0.5 * slope.weight
            layer.bias -= 0.5 * slope.bias


def test_a_step_matches_numpy_with_its_running_statistics(backend):
    ours, x, labels = _problem()
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)

    def loss_at(weight, network):
        network.layers[0].weight = weight
        return network.loss(x, labels)

    value, slopes = zy.value_and_grad(Network.loss, backend=backend)(ours, x, labels)
    assert_same((value, ours), (theirs.loss(x, labels), theirs))
    want = finite_differences(loss_at, start.layers[0].weight, start)
    np.testing.assert_allclose(slopes.layers[0].weight, want, rtol=1e-5, atol=1e-8)
    assert_same(zy.jit(ours.predict, backend=backend)(x), theirs.predict(x))


def test_the_network_learns_exclusive_or():
    network, x, labels = _problem()
    zy.jit(_train)(network, x, labels, 2000)
    assert network.layers[1].batches == 2000
    assert np.mean(network.predict(x).argmax(axis=1) == labels) > 0.9
