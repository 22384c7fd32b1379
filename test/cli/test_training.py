"""`efvs train`."""

from safetensors.torch import load_file

from efvs_fusion.cli.main import main
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY
from efvs_fusion.training import trainer


def test_interrupted_training_resumes_to_the_same_weights(working_directory, monkeypatch):
    train_command = ["train", "lite", ".", "--steps", "4", "--flights", "0", "--device", "cpu"]
    assert main([*train_command, "-o", "complete"]) == 0
    save_checkpoint = trainer._save_checkpoint

    def save_checkpoint_and_interrupt(*arguments):
        save_checkpoint(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "CHECKPOINT_INTERVAL_STEPS", 2)
        patch.setattr(trainer, "_save_checkpoint", save_checkpoint_and_interrupt)
        assert main([*train_command, "-o", "resumed"]) == 130
    assert main([*train_command, "-o", "resumed"]) == 0

    expected_tensors = load_file(working_directory / "complete" / "lite.safetensors")
    resumed_tensors = load_file(working_directory / "resumed" / "lite.safetensors")
    assert all(expected_tensors[name].equal(resumed_tensors[name]) for name in expected_tensors)
    fuse_command = "fuse thermal visible -o out --aligned --method lite --weights complete"
    assert main(fuse_command.split()) == 0


def test_fine_tuning_on_a_bag_starts_from_the_shipped_weights(working_directory):
    command = "train lite demo --align --fine-tune --steps 3 --flights 0 -o tuned"
    assert main(command.split()) == 0
    tuned_tensors = load_file(working_directory / "tuned" / "lite.safetensors")
    shipped_tensors = load_file(SHIPPED_WEIGHTS_DIRECTORY / "lite.safetensors")
    max_change = max((tuned_tensors[name] - shipped_tensors[name]).abs().max() for name in shipped_tensors)
    assert 0 < max_change < 0.01
