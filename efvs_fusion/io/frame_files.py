"""Reading one camera's frames from image files, a multi-page TIFF or a video."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from efvs_fusion.errors import InputError
from efvs_fusion.io.recording import MAX_DECODE_ATTEMPTS, DataLossLog, ReadErrorLog
from efvs_fusion.io.video import read_video
from efvs_fusion.sensors.frame_converter import FrameConverter
from efvs_fusion.sensors.image_file import ImageFile, open_image_file
from efvs_fusion.sensors.types import Frame
from efvs_fusion.utils.files import prefix_errors

SourceT = TypeVar("SourceT")


def list_tiff_pages(path: Path, max_count: int | None = None) -> list[int]:
    with prefix_errors(path), open_image_file(path) as file:
        return list(islice(file.find_pages(), max_count))


class FrameFileReader:
    """Reads one pass over a camera's stream. An image that fails to decode is skipped as lost data."""

    def __init__(self, camera_name: str, data_loss: DataLossLog, frame_id: str = "") -> None:
        self._camera_name = camera_name
        self._data_loss = data_loss
        self._frame_id = frame_id or f"{camera_name}_optical"
        self._converter = FrameConverter(camera_name)

    def read_images(self, stamped_paths: Iterable[tuple[int, Path]]) -> Iterator[Frame]:
        def read_file(stamp_ns: int, path: Path) -> Frame:
            with prefix_errors(path), open_image_file(path) as file:
                file.validate_single_page()
                frame = self._read_page(file, stamp_ns, 0)
                return replace(frame, photo_pose=file.read_pose(frame.size, path.name))

        return self._read_valid_frames(stamped_paths, read_file)

    def read_pages(self, path: Path, stamped_page_indices: Iterable[tuple[int, int]]) -> Iterator[Frame]:
        def read_page(stamp_ns: int, page_index: int) -> Frame:
            with prefix_errors(f"{path}, page {page_index + 1}"):
                return self._read_page(file, stamp_ns, page_index)

        with open_image_file(path) as file:
            yield from self._read_valid_frames(stamped_page_indices, read_page)

    def read_video(self, path: Path, first_stamp_ns: int) -> Iterator[Frame]:
        for elapsed_ns, image in read_video(path, self._data_loss, self._camera_name):
            with prefix_errors(path):
                yield self._converter.make_frame(first_stamp_ns + elapsed_ns, image, self._frame_id)

    def _read_page(self, file: ImageFile, stamp_ns: int, page_index: int) -> Frame:
        is_thermal = self._camera_name == "thermal"
        image = file.read_upright_pixels(page_index, prefer_counts=is_thermal)
        frame = self._converter.make_frame(stamp_ns, image, self._frame_id)
        temperatures_c = file.read_temperatures() if is_thermal else None
        if temperatures_c is None or frame.crop is None or temperatures_c.shape != image.shape:
            return frame
        return replace(frame, temperatures_c=frame.crop.crop_image(temperatures_c))

    def _read_valid_frames(
        self, stamped_sources: Iterable[tuple[int, SourceT]], read_frame: Callable[[int, SourceT], Frame]
    ) -> Iterator[Frame]:
        attempt_count = 0
        decoded_count = 0
        with ReadErrorLog(self._data_loss) as error_log:
            for stamp_ns, source in stamped_sources:
                attempt_count += 1
                with error_log.suppress_errors(self._camera_name):
                    yield read_frame(stamp_ns, source)
                    decoded_count += 1
                if attempt_count == MAX_DECODE_ATTEMPTS and not decoded_count:
                    break
        if attempt_count and not decoded_count:
            first_error = error_log.first_errors[self._camera_name]
            raise InputError(
                f"none of the first {attempt_count} {self._camera_name} images can be read: {first_error}"
            )
