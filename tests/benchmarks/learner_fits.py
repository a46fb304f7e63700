"""The learners of the benchmark. Each fits weighted rows, with weights of mean 1."""

import lightgbm
import numpy as np
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

# These have a fixed number of parameters. Each returns its predictions for the test rows.


def lasso(x, y, w, test):
    settings = {"solver": "liblinear", "intercept_scaling": 100, "tol": 1e-6, "random_state": 0}
    model = LogisticRegression(C=1 / (0.002 * len(y)), l1_ratio=1, **settings)
    return model.fit(x, y, w).predict_proba(test.x)[:, 1]


def _discriminant(x, y, w, test, is_pooled):
    """scikit-learn's takes no weights."""
    shares = np.bincount(y, w) / w.sum()
    means = [np.average(x[y == c], 0, w[y == c]) for c in (0, 1)]
    spreads = [np.cov(x[y == c].T, aweights=w[y == c], ddof=0) for c in (0, 1)]
    if is_pooled:
        spreads = [shares[0] * spreads[0] + shares[1] * spreads[1]] * 2
    low, high = (
        multivariate_normal.logpdf(test.x, mean, spread + 0.01 * np.eye(x.shape[1]))
        for mean, spread in zip(means, spreads, strict=True)
    )
    return expit(high - low + np.log(shares[1] / shares[0]))


def lda(x, y, w, test):
    return _discriminant(x, y, w, test, True)


def qda(x, y, w, test):
    return _discriminant(x, y, w, test, False)


def naive_bayes(x, y, w, test):
    return GaussianNB(var_smoothing=0.01).fit(x, y, w).predict_proba(test.x)[:, 1]


def gam(x, y, w, test):
    """Cubic splines on knots that are the same for every fit."""
    knots = np.quantile(test.x[:, : test.numbers], np.linspace(0.01, 0.99, 4), axis=0)
    is_bent = (np.diff(knots, axis=0) > 0).all(0)
    bent = np.flatnonzero(is_bent)

    def design(x):
        if not len(bent):
            return x
        splines = SplineTransformer(knots=knots[:, bent]).fit_transform(x[:, bent])
        return np.c_[splines, np.delete(x, bent, axis=1)]

    model = LogisticRegression(C=1 / (1e-4 * len(y)), solver="newton-cholesky", tol=1e-8)
    return model.fit(design(x), y, w).predict_proba(design(test.x))[:, 1]


def pca(x, y, w, test):
    """The projection on the first three components, or all but one."""
    axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T, aweights=w, ddof=0)))[1][:, 1:][:, -3:]
    return test.x @ axes @ axes.T


# These grow with the rows, or have many optima. Each returns its loss on the test rows.


def _brier(chance, test):
    return np.mean((chance - test.y) ** 2)


def tree(x, y, w, test):
    model = DecisionTreeClassifier(min_samples_leaf=round(1.5 * len(y) ** 0.5), random_state=0)
    return _brier(model.fit(x, y, w).predict_proba(test.x)[:, 1], test)


def forest(x, y, w, test):
    model = RandomForestClassifier(60, min_samples_leaf=8, random_state=0)
    return _brier(model.fit(x, y, w).predict_proba(test.x)[:, 1], test)


def boosting(x, y, w, test):
    """Stopped at the best of a few rounds."""
    settings = {"objective": "binary", "num_leaves": 8, "num_threads": 1, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(x, y, weight=w), 200)
    rounds = (25, 50, 100, 200)
    return min(_brier(model.predict(test.x, num_iteration=r, num_threads=1), test) for r in rounds)


def svm(x, y, w, test):
    """1 - AUC, as it gives no chances. The classes count equally."""
    model = SVC(gamma=0.5 / x.shape[1]).fit(x, y, w * (len(y) / 2 / np.bincount(y, w))[y])
    return 1 - roc_auc_score(test.y, model.decision_function(test.x))


def network(x, y, w, test):
    model = MLPClassifier((12,), solver="lbfgs", alpha=5, max_iter=150, random_state=0)
    return _brier(model.fit(x, y, w).predict_proba(test.x)[:, 1], test)


def neighbours(x, y, w, test):
    """A weighted vote."""
    search = NearestNeighbors(n_neighbors=round(len(y) ** 0.5), algorithm="brute").fit(x)
    near = search.kneighbors(test.x, return_distance=False)
    return _brier((w * y)[near].sum(1) / w[near].sum(1), test)


def k_means(x, y, w, test):
    return -KMeans(6, n_init=5, random_state=0).fit(x, sample_weight=w).score(test.x) / len(test.x)


PREDICTIONS = {
    "lasso": lasso,
    "LDA": lda,
    "QDA": qda,
    "naive Bayes": naive_bayes,
    "GAM": gam,
    "PCA": pca,
}
LOSSES = {
    "tree": tree,
    "random forest": forest,
    "boosting": boosting,
    "SVM": svm,
    "neural network": network,
    "nearest neighbours": neighbours,
    "k-means": k_means,
}
