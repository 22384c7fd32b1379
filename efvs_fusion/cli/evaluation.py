"""Commands that measure quality: `evaluate`, `score`, `score-registration`, `accuracy` and `pristine`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from efvs_fusion.cli.arguments import (
    add_json_argument,
    add_output_arguments,
    add_parameter_arguments,
    get_parameter_overrides,
    load_config,
    parse_name_list,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_json, print_table
from efvs_fusion.cli.overwrite import prepare_output_directory
from efvs_fusion.config import Config

if TYPE_CHECKING:
    from efvs_fusion.evaluation.metrics.registry import Metric
    from efvs_fusion.evaluation.scoring import Scores

HOT_TARGETS_SET = "Hot targets"
REGISTRATION_METHODS = ("matcher", "window", "sift")


def add_evaluate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("thermal", type=Path, metavar="THERMAL", help="an image, a directory or a video")
    parser.add_argument(
        "visible", type=Path, metavar="VISIBLE", help="as THERMAL; files in directories are paired by stem"
    )
    parser.add_argument("fused", type=Path, metavar="FUSED", nargs="+", help="as THERMAL; one per method")
    add_json_argument(parser)
    parser.add_argument(
        "--convention",
        choices=["textbook", "vifb"],
        default="textbook",
        help="definition of the metrics (default: %(default)s)",
    )
    parser.add_argument("--metrics", metavar="A,B", help="such as Qabf,MS-SSIM,SCD; default: all")
    parser.add_argument("--sequence", action="store_true", help="the images are frames: measure flicker too")
    parser.add_argument("--pristine", type=Path, metavar="NPZ", help="NIQE model; default: the shipped one")


def run_evaluate_command(args: Namespace) -> None:
    from efvs_fusion.evaluation.scenes import read_scenes
    from efvs_fusion.evaluation.scoring import Scorer
    from efvs_fusion.io.media_files import is_video

    metrics = _select_metrics(args)
    methods = [str(path) for path in args.fused]
    is_sequence = args.sequence or is_video(args.visible)
    scorers = [Scorer(metrics, is_sequence) for _ in methods]
    scores_by_scene = []
    for name, (thermal, visible, *fused_images) in read_scenes(args.thermal, args.visible, args.fused):
        method_scores = [
            scorer.score_images(thermal, visible, fused)
            for scorer, fused in zip(scorers, fused_images, strict=True)
        ]
        scores_by_scene.append(method_scores)
        if args.json:
            _print_scene_scores(name, methods, method_scores, metrics)
    if not args.json:
        _print_mean_scores(methods, scores_by_scene, metrics)


def _select_metrics(args: Namespace) -> "dict[str, Metric]":
    from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS, make_niqe_metric
    from efvs_fusion.evaluation.metrics.vifb import VIFB_METRICS

    metrics = dict(VIFB_METRICS if args.convention == "vifb" else STANDARD_METRICS)
    if args.pristine:
        metrics["NIQE"] = make_niqe_metric(args.pristine)
    return {name: metrics[name] for name in parse_name_list(args.metrics, list(metrics), "metric")}


def _print_scene_scores(
    scene_name: str, methods: list[str], method_scores: "list[Scores]", metrics: "dict[str, Metric]"
) -> None:
    from efvs_fusion.evaluation.scoring import compute_average_ranks

    ranks = compute_average_ranks(method_scores, metrics)
    for method, scores, rank in zip(methods, method_scores, ranks, strict=True):
        ranking = {"method": method, "rank": rank} if len(methods) > 1 else {}
        print_json({"name": scene_name, **ranking, "metrics": scores})


def _print_mean_scores(
    methods: list[str], scores_by_scene: "list[list[Scores]]", metrics: "dict[str, Metric]"
) -> None:
    """Print a table with a row for each metric and a column for each method, the best ranked first."""
    from efvs_fusion.evaluation.scoring import compute_average_ranks, compute_mean_scores

    mean_scores = [compute_mean_scores(scene_scores) for scene_scores in zip(*scores_by_scene, strict=True)]
    ranks = compute_average_ranks(mean_scores, metrics)
    ranked_indices = sorted(range(len(methods)), key=lambda index: ranks[index])
    rows = {metric: [mean_scores[index][metric] for index in ranked_indices] for metric in mean_scores[0]}
    if len(methods) > 1:
        rows["average rank"] = [ranks[index] for index in ranked_indices]
    print_table(f"mean of {len(scores_by_scene)}", [methods[index] for index in ranked_indices], rows)


def add_score_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "method", "theta", "vit", "weights", "device")
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="directory with `eval`, `video` and `unaligned`"
    )
    add_json_argument(parser)
    parser.add_argument("--baselines", action="store_true", help="add the pixelwise maximum and the sum")
    parser.add_argument("--sets", metavar="A,B", help="such as 'MSRS,Hot targets'; default: all")


def run_score_command(args: Namespace) -> None:
    config = load_config(args)

    from efvs_fusion.evaluation.fusion import EVALUATION_SETS

    set_names = parse_name_list(args.sets, [*EVALUATION_SETS, HOT_TARGETS_SET], "set")
    if quality_set_names := [name for name in set_names if name != HOT_TARGETS_SET]:
        _print_quality_scores(args, config, quality_set_names)
    if HOT_TARGETS_SET in set_names:
        _print_hot_target_scores(args, config)


def _print_quality_scores(args: Namespace, config: Config, set_names: list[str]) -> None:
    from efvs_fusion.evaluation.fusion import BASELINES, MODEL_CARD_METRICS, make_fuse_function, score_set
    from efvs_fusion.fusion.fuser import Fuser

    fuser = Fuser(config.fusion.model_copy(update={"plain": True}))
    methods = {fuser.model.name: make_fuse_function(fuser)}
    if args.baselines:
        methods |= BASELINES
    scores = {set_name: score_set(args.data, set_name, methods) for set_name in set_names}
    if args.json:
        for set_name in set_names:
            for method in methods:
                print_json({"name": set_name, "method": method, "metrics": scores[set_name][method]})
    else:
        rows = {
            f"{method} {metric}": [scores[set_name][method][metric] for set_name in set_names]
            for metric in MODEL_CARD_METRICS
            for method in methods
        }
        print_table("", set_names, rows)
        print(flush=True)


def _print_hot_target_scores(args: Namespace, config: Config) -> None:
    from efvs_fusion.evaluation.hot_targets import score_hot_targets
    from efvs_fusion.fusion.model import resolve_method_name

    method = resolve_method_name(config.fusion)
    scores = score_hot_targets(args.data, config)
    if args.json:
        print_json({"name": HOT_TARGETS_SET, "method": method, "metrics": scores})
    else:
        print_table(HOT_TARGETS_SET, [method], {name: [score] for name, score in scores.items()})


def add_score_registration_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "weights", "device")
    parser.add_argument("data", type=Path, metavar="DATA", help="directory with `eval` and `unaligned`")
    parser.add_argument(
        "--methods", metavar="A,B", help=f"any of {', '.join(REGISTRATION_METHODS)}; default: all"
    )
    add_json_argument(parser)


def run_score_registration_command(args: Namespace) -> None:
    metrics_by_method = {}
    for method in parse_name_list(args.methods, REGISTRATION_METHODS, "method"):
        metrics_by_method[method] = _score_registration_method(args, method)
        if args.json:
            print_json({"name": method, "metrics": metrics_by_method[method]})
    if not args.json:
        columns = metrics_by_method.values()
        metric_names = [name for metrics in columns for name in metrics]
        rows = {name: [metrics.get(name) for metrics in columns] for name in metric_names}
        print_table("", list(metrics_by_method), rows)


def _score_registration_method(args: Namespace, method: str) -> dict[str, float]:
    from efvs_fusion.evaluation import registration, registration_flights
    from efvs_fusion.registration.estimator import AlignmentEstimator

    def evaluate_image_pairs(register_images: Any) -> dict[str, float]:
        return {
            **registration.evaluate_corner_perturbation(args.data, register_images),
            **registration.evaluate_initialization(args.data, register_images),
            **registration.evaluate_landmarks(args.data, register_images),
        }

    overrides = get_parameter_overrides(args) | {"method": "lite", "model": ""}
    if method == "sift":  # A baseline for image pairs: the pipeline cannot run it on a sequence.
        Config.load(args.params_file, **overrides)  # Reject invalid parameters, as for the other methods.
        return evaluate_image_pairs(registration.register_with_sift)
    config = Config.load(args.params_file, **overrides, registration=method)
    metrics = evaluate_image_pairs(AlignmentEstimator(config.registration).register_images)
    metrics |= registration_flights.evaluate_search_flight(args.data, config)
    metrics |= registration_flights.evaluate_low_flight(config)
    metrics |= registration_flights.evaluate_approach(config)
    return metrics | registration_flights.evaluate_turn(config)


def add_accuracy_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "method", "plain", "weights", "device")
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="directory with `thermal` images, optional aligned `visible` ones, and YOLO or COCO labels",
    )
    parser.add_argument(
        "models",
        metavar="MODEL",
        nargs="*",
        default=["builtin"],
        help="detectors, as for `efvs detect --model`; default: builtin",
    )
    add_json_argument(parser)


def run_accuracy_command(args: Namespace) -> None:
    config = load_config(args)

    from efvs_fusion.evaluation.detection import score_detectors

    scores = score_detectors(args.data, args.models, config)
    if args.json:
        for (model, view), metrics in scores.items():
            print_json({"model": model, "view": view, "metrics": metrics})
    else:
        columns = list(next(iter(scores.values())))
        rows = {f"{model}, {view}": list(metrics.values()) for (model, view), metrics in scores.items()}
        print_table("AP@0.5", columns, rows)


def add_pristine_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", nargs="+", help="directories of high-quality images"
    )
    add_output_arguments(parser, "directory for pristine.npz")


def run_pristine_command(args: Namespace) -> None:
    from efvs_fusion.evaluation.metrics.niqe import SHIPPED_MODEL_PATH, PristineModel
    from efvs_fusion.io.images import list_images, read_image
    from efvs_fusion.sensors.encodings import compute_luminance

    image_paths = [path for directory in args.images for path in list_images(directory).values()]
    output_path = args.output / SHIPPED_MODEL_PATH.name
    prepare_output_directory(args, output_path.name, input_paths=image_paths)
    model = PristineModel.fit(compute_luminance(read_image(path, "visible")) for path in image_paths)
    model.save(output_path)
    print(output_path)


COMMANDS = [
    Command(
        "evaluate",
        "Compute fusion metrics of fused images against their sources, and rank several methods.",
        add_evaluate_arguments,
        run_evaluate_command,
    ),
    Command(
        "score",
        "Fuse and score the six evaluation sets of the model card.",
        add_score_arguments,
        run_score_command,
    ),
    Command(
        "score-registration",
        "Score the registration methods on known warps, landmarks and simulated flights.",
        add_score_registration_arguments,
        run_score_registration_command,
    ),
    Command(
        "accuracy",
        "Score detectors on the thermal, visible and fused images of labeled pairs.",
        add_accuracy_arguments,
        run_accuracy_command,
    ),
    Command(
        "pristine",
        "Fit the pristine-image model that NIQE uses as its reference.",
        add_pristine_arguments,
        run_pristine_command,
    ),
]
