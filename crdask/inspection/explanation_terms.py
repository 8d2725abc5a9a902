"""What each atom adds to its own class's case, under each kind of candidate.

A candidate writes the query z as Σsⱼψⱼ, over the whole dictionary or over each class alone. Atom
j's term is sⱼ⟨ψⱼ, z⟩, in the space where that code is found, so a class's terms sum to ⟨Ψᵢsᵢ, z⟩.
Under a rule that reads the coefficients alone it is sⱼ, or |sⱼ|.

A scorer mostly skips the code, so the codes are fitted here, from the same dictionary.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.methods.base import Method, Representation
from crdask.methods.coding import Coder, CodeScorer, Coding, LinearCoder, Rule
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.baselines import KNN
from crdask.methods.families.neighbours import (
    CompiledCodes,
    CompiledSubspaces,
    Local,
    LocalScorer,
    Neighbourhoods,
)
from crdask.methods.families.reweighted import NRS, distances_to_atoms, penalised_codes
from crdask.methods.families.ridge import KernelRidge, Ridge
from crdask.methods.families.sparse import LassoMethod
from crdask.methods.families.subspace import NSC
from crdask.methods.kernels import in_kernel_space, in_own_span, span_basis

# To (n_queries, n_atoms). The mask is (n_queries, n_classes); terms outside it may be left as 0.
Terms = Callable[[Queries, Bools], Floats]
ClassTerms = Callable[[Queries, Ints], Floats]  # of the queries at those places, for one class


def has_terms(method: Method) -> bool:
    """An SVM, a logistic regression and a user's own class have no code to read them from."""
    return isinstance(method, Representation | Local | KNN)


def fit_terms(method: Method, dictionary: Dictionary) -> Terms:
    match method:
        case Local():
            scorer = method.fit(dictionary)
            assert isinstance(scorer, LocalScorer)
            return _whole(partial(_of_neighbours, scorer))
        case Ridge():
            return _fit_ridge(method, dictionary)
        case Coding():
            space = method.space(dictionary)
            return _fit_code(method.coder(space), space, method.rule)
        case NSC():
            return _fit_subspaces(method, dictionary)
        case NRS():
            space = in_own_span(method.space(dictionary))
            return _by_class(space, lambda part: partial(_of_regularised, space, method.eps, part))
        case KNN():
            search = method.classifier(dictionary).fit(dictionary.atoms, dictionary.labels)
            return _whole(lambda queries: search.kneighbors_graph(queries.features).toarray())
    raise TypeError(f"{method.name} has no code")


def _whole(terms: Callable[[Queries], Floats]) -> Terms:
    return lambda queries, _: terms(queries)


def _by_class(space: Dictionary, fit: Callable[[slice], ClassTerms]) -> Terms:
    """For a code that can be found one class at a time, since a query needs only two of them."""
    parts, n_atoms = space.classes, len(space.atoms)
    fits = {label: fit(part) for label, part in enumerate(parts) if part.stop > part.start}

    def terms(queries: Queries, wanted: Bools) -> Floats:
        found = np.zeros((len(wanted), n_atoms))
        for label in fits.keys() & np.flatnonzero(wanted.any(axis=0)).tolist():
            rows = np.flatnonzero(wanted[:, label])
            found[rows, parts[label]] = fits[label](queries, rows)
        return found

    return terms


def _under(rule: Rule, codes: Floats, products: Callable[[], Floats]) -> Floats:
    if rule == "sum":
        return codes
    return np.abs(codes) if rule == "magnitude" else codes * products()


def _fit_code(coder: Coder, space: Dictionary, rule: Rule) -> Terms:
    if not isinstance(coder, LinearCoder):
        return _whole(partial(_of_code, coder, space, rule))

    def terms(part: slice, queries: Queries, rows: Ints) -> Floats:
        codes = coder.lens(queries).features[rows] @ coder.matrix[:, part]
        return _under(rule, codes, lambda: space.lens(queries).features[rows] @ space.atoms[part].T)

    return _by_class(space, lambda part: partial(terms, part))


def _of_code(coder: Coder, space: Dictionary, rule: Rule, queries: Queries) -> Floats:
    def products() -> Floats:
        features = space.lens(queries).features
        return queries.shared((space, "products"), lambda: features @ space.atoms.T)

    codes = coder(queries)
    return _under(rule, codes if isinstance(codes, np.ndarray) else codes.toarray(), products)


def _fit_ridge(method: Ridge, dictionary: Dictionary) -> Terms:
    """A rule that needs every coefficient leaves ridge to pick its quickest way to them."""
    scorer = method.model_copy(update={"rule": "magnitude"}).fit(dictionary)
    if isinstance(scorer, CodeScorer):
        return _fit_code(scorer.coder, method.space(dictionary), method.rule)
    assert isinstance(scorer, KernelRidge)
    lens, inverse = scorer.products, scorer.inverse

    def terms(part: slice, queries: Queries, rows: Ints) -> Floats:
        products = lens(queries).features[rows]
        return _under(method.rule, products @ inverse[:, part], lambda: products[:, part])

    return _by_class(dictionary, lambda part: partial(terms, part))


def _fit_subspaces(method: NSC, dictionary: Dictionary) -> Terms:
    """With a class's leading axes U and their values λ, sᵢ = ΨᵢᵀU·diag(1/(λ + eps))·Uᵀz."""
    space = method.weighted(dictionary.before_projection() if method.needs_full else dictionary)
    eps = method.eps or 0.0

    def fit(part: slice) -> ClassTerms:
        own = _alone(space, part)
        if method.kernel:
            count = method._landmarks_per_class(len(space.atoms), len(space.classes))
            own = in_kernel_space(own, method.fit_kernel(space), count)
        (axes,) = own.class_axes(method.rank, eps)
        vectors = axes.vectors[:, : method.rank]
        codes = own.atoms @ vectors / (axes.values[: method.rank] + eps)

        def terms(queries: Queries, rows: Ints) -> Floats:
            features = own.lens(queries).features[rows]
            return np.asarray((features @ vectors @ codes.T) * (features @ own.atoms.T))

        return terms

    return _by_class(space, fit)


def _alone(space: Dictionary, part: slice) -> Dictionary:
    """One class. Subspaces of every rank share it, and so its axes."""
    atoms, rows = space.atoms[part], space.rows[part]
    return space.shared(
        ("alone", part.start),
        lambda: replace(space, atoms=atoms, bounds=np.array([0, len(atoms)]), rows=rows),
    )


def _of_regularised(
    space: Dictionary, eps: float, part: slice, queries: Queries, rows: Ints
) -> Floats:
    def penalties() -> Floats:
        distances = distances_to_atoms(space, seen)
        floor = 1e-10 * distances.max(axis=1, keepdims=True) + np.finfo(np.float32).tiny
        return np.asarray(eps * np.maximum(distances, floor))

    seen, atoms = space.lens(queries), space.atoms[part]
    own = queries.shared((space, "penalties", eps), penalties)[rows, part]
    features = seen.features[rows]
    return np.asarray(penalised_codes(atoms, features, own) * (features @ atoms.T))


def _of_neighbours(scorer: LocalScorer, queries: Queries) -> Floats:
    near = scorer.neighbours(queries, scorer.count)
    terms = np.zeros((len(near.chosen), len(near.atoms)))
    for part, grams in near.grams(scorer.kernel):
        if isinstance(scorer, CompiledSubspaces | CompiledCodes):
            found = _compiled(scorer.method, grams, near.labels[part])
        else:
            each = enumerate(grams, part.start)
            found = np.array([_refitted(scorer, near, query, gram) for query, gram in each])
        np.put_along_axis(terms[part], near.chosen[part], found, axis=1)
    return terms


def _compiled(method: NSC | Ridge | LassoMethod, grams: Floats, labels: Ints) -> Floats:
    """(n_queries, k), from the products among each query's atoms and, last, the query."""
    from crdask.solvers.neighbours.local_codes import lasso_codes, ridge_codes

    products = grams[:, -1, :-1]
    if isinstance(method, NSC):
        return ridge_codes(grams, labels, method.eps or 0.0) * products
    if isinstance(method, LassoMethod):
        return _under(method.rule, lasso_codes(grams, method.eps), lambda: products)
    codes = ridge_codes(grams, np.zeros_like(labels), method.eps)
    return _under(method.rule, codes, lambda: products)


def _refitted(scorer: LocalScorer, near: Neighbourhoods, query: int, gram: Floats) -> Floats:
    chosen, labels = near.chosen[query], near.labels[query]
    if scorer.kernel.name == "linear":
        points = np.vstack([near.atoms[chosen], near.features[query]])
    else:
        points = gram[:, :-1] @ span_basis(gram[:-1, :-1])[1]
    own = Dictionary.of(points[:-1], labels, near.n_classes, scorer.neighbours.space.rows[chosen])
    every = np.ones((1, near.n_classes), dtype=bool)
    (terms,) = fit_terms(scorer.method, own)(Queries(points[-1:], gram[-1, -1:]), every)
    return np.asarray(terms[np.argsort(np.argsort(labels, kind="stable"))])
