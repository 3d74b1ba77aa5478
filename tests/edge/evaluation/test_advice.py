from dataclasses import replace

from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.evaluation.advice import find_suspect_labels, suggest_next_steps
from siamese_edge.edge.evaluation.outcomes import Evaluation, Outcome

THRESHOLD = 3


def make_outcome(label, score, fault=None, source="part.png"):
    verdict = "error" if score is None else "nok" if score > THRESHOLD else "ok"
    return Outcome(source, source, label, verdict, score, (fault or label) if verdict == "nok" else None, "too dark")


def make_evaluation(*outcomes, taught=("good", "dent", "scratch")):
    exemplars = tuple(Exemplar("id", label, Size(9, 9)) for label in taught)
    return Evaluation(Recipe(1, "cap", 1, RecipeSettings(), exemplars), THRESHOLD, False, outcomes)


CORRECT_OUTCOMES = [make_outcome("good", n / 5) for n in range(10)] + [
    make_outcome(label, 8 + n) for label in ("dent", "scratch") for n in range(4)
]


def test_error_verdict_counts_as_false_reject_but_not_as_detection():
    good = [make_outcome("good", 1), make_outcome("good", 5, "dent"), make_outcome("good", None)]
    faulty = [
        make_outcome("dent", 1),
        make_outcome("dent", 6),
        make_outcome("dent", 7, "scratch"),
        make_outcome("dent", None),
        make_outcome("rust", 9, "unknown"),
    ]
    evaluation = make_evaluation(*good, *faulty)
    rates = [evaluation.false_reject_rate, evaluation.escape_rate, evaluation.misnaming_rate]
    assert [(rate.count, rate.total) for rate in rates] == [(2, 3), (1, 4), (1, 2)]
    assert evaluation.auroc == 6.5 / 8
    assert evaluation.confusion_matrix["good", "error"] == evaluation.confusion_matrix["dent", "good"] == 1


def test_mislabeled_exemplars_are_suspects_and_borderline_ones_are_not():
    borderline = [make_outcome("good", 3.2, "dent"), make_outcome("dent", 2.9)]
    mislabeled = [
        make_outcome("good", 10, "dent", "a.png"),
        make_outcome("dent", 0.5, source="b.png"),
        make_outcome("dent", 9, "scratch", "c.png"),
    ]
    assert find_suspect_labels(make_evaluation(*CORRECT_OUTCOMES, *borderline)) == []
    assert [
        suspect.outcome for suspect in find_suspect_labels(make_evaluation(*CORRECT_OUTCOMES, *borderline, *mislabeled))
    ] == mislabeled


def test_next_steps_start_with_lowest_scoring_escape_and_name_untaught_faults():
    escapes = [make_outcome("dent", 2.9), make_outcome("dent", 0.1, source="worst.png")]
    steps = suggest_next_steps(make_evaluation(*CORRECT_OUTCOMES, *escapes, make_outcome("rust", 9, "unknown")), [])
    assert steps[0].startswith("2 of 6 dent escaped") and "worst.png" in steps[0]
    assert steps[1].startswith("Teach rust")
    assert "Teach 19 more good parts" in steps[2] and "299" in steps[-1]


def test_next_steps_never_ask_for_more_images_like_a_suspect():
    mislabeled = [make_outcome("good", 10, "dent", "suspect-1.png"), make_outcome("dent", 0.5, source="suspect-2.png")]
    borderline = [make_outcome("good", 3.2, "dent", "hard-good.png"), make_outcome("dent", 2.9, source="hard-dent.png")]
    evaluation = make_evaluation(*CORRECT_OUTCOMES, *mislabeled, *borderline)
    text = " ".join(suggest_next_steps(evaluation, find_suspect_labels(evaluation)))
    assert "suspect-" not in text and "hard-good.png" in text and "hard-dent.png" in text


def test_images_of_one_part_count_once_and_as_error_if_any_is_wrong():
    burst = [replace(make_outcome("good", score), part_index=0) for score in (1, 1, 5, 6)]
    rate = make_evaluation(*burst, make_outcome("good", 1), make_outcome("good", 1)).false_reject_rate
    assert (rate.count, rate.total) == (1, 3)
