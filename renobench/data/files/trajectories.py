"""What the readers of files with a time axis share."""

from dataclasses import dataclass

from renobench.data.files.contents import Contents
from renobench.data.files.field import LayoutError, Times
from renobench.data.files.reader import Reader
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT


@dataclass(frozen=True, kw_only=True)
class TrajectoryReader(Reader):
    """The times are positions on the time axis, if there is one. A list becomes channels."""

    input_time: Times = DEFAULT
    target_time: Times = DEFAULT

    def require_valid(self, contents: Contents) -> None:
        for key, times, ends, fields in (
            ("data.input_time", self.input_time, (0, None), contents.inputs),
            ("data.target_time", self.target_time, (-1,), contents.targets),
        ):
            timed = [field for field in fields if "time" in field.axes]
            if fields and not timed and times not in ends:
                raise LayoutError(contents.file, f"{key} is set, but {fields[0]} has no time axis")
            for field in timed:
                count = field.size("time")
                if not field.steps or not all(0 <= step < count for step in field.steps):
                    raise UserError(
                        f"{field.name} in {field.file.path} has the times 0 to {count - 1}, and "
                        f"{times} selects none or lies outside. Change {key}."
                    )
        inputs, targets = (
            {(field.file, str(field)) for field in fields}
            for fields in (contents.inputs, contents.targets)
        )
        if inputs == targets:
            raise contents.file.unclear(
                f"The input and the target are both {contents.inputs[0]}",
                "Choose other arrays, or other times with data.input_time and data.target_time.",
            )
