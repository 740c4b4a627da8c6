"""Everything that a check can find. The ids are stable, and docs/codes.md is made from this list."""

from dataclasses import dataclass
from enum import Enum, StrEnum


class Gravity(StrEnum):
    """How much a finding matters, and whether the right value follows from the data.

    A doubt is a fault until the recipe's `accept` lists its code. It is for what no other key can settle.
    """

    FAULT = "fault"
    DOUBT = "doubt"
    REPAIRABLE = "repairable"
    HARMLESS = "harmless"
    WARNING = "warning"


FAULT, DOUBT, REPAIRABLE, HARMLESS, WARNING = Gravity

REBUILD = "Build a release from it with episeal, which repairs this."
RESTORE = "Restore the file from its original."
OR_SKIP = "or leave the episode out with `on_error: skip`."
RECONVERT = "Convert the record again with its own target. If that fails too, check the disk, and report it."
FETCH = "Fetch the release again; where it was built, `episeal run audit` names the targets that repair it."


@dataclass(frozen=True)
class CodeDefinition:
    """One kind of finding. A plug-in defines its own."""

    id: str
    gravity: Gravity
    meaning: str
    remedy: str


class Code(CodeDefinition, Enum):
    # fmt: off
    SOURCE_FORMAT = ("source.format", FAULT, "A source is in no format that episeal reads.",
                     "Correct the source's `path`, or add the record to `exclude`.")
    SOURCE_SETTING = ("source.setting", FAULT, "A source needs a recipe key that is absent or does not fit.",
                      "Correct that key of the source.")
    SOURCE_EMPTY = ("source.empty", WARNING, "A source holds no episode.", "Check that it was meant to be empty.")
    SETTING_UNUSED = ("source.unused_setting", WARNING, "A setting of the recipe has no effect.",
                      "Correct it, or remove it.")
    SOURCE_PASSED_OVER = ("source.passed_over", WARNING, "A link, an empty folder or a stray file gave no record.",
                          "Mount or restore it, give it a source of its own, or add its name to `exclude`.")
    SPLIT_EMPTY = ("split.empty", WARNING, "A split has no episode.", "Add episodes, or change `splits` or `seed`.")
    SPLIT_LEAK = ("split.near_duplicate", WARNING, "An episode nearly repeats one of another split.",
                  "Drop one of them in the review sheet, or give both the same `set_split`.")
    TAKE_SHORT = ("take.short", DOUBT, "`take` asks for more training episodes than there are.",
                  "Lower `take`, or add episodes. Looks and duplicates count as one.")
    REVIEW_RANGE = ("review.range", FAULT, "The review sheet names frames that an episode does not have.",
                    "Correct `keep_from` and `keep_to`. They count the source's frames, from 0.")
    LABEL_BLANK = ("review.blank_label", WARNING, "The recipe reads a blank label. A blank flag counts as false.",
                   "Fill in the label in the review sheet, or leave such episodes out with `where`.")
    LABEL_UNJUDGED = ("review.unjudged", DOUBT, "The recipe reads a label that an episode lacks and others have.",
                      "Fill it in, in the review sheet.")
    COPY_DROPPED = ("review.copy_dropped", WARNING, "An episode is left out because it repeats one that was dropped.",
                    "To release it all the same, give it the decision `keep` in the review sheet.")
    SOURCE_VANISHED = ("source.vanished", FAULT, "A record of the last release would drop out, as its files are gone.",
                       "Restore or mount them, or add the record to `exclude`.")
    SOURCE_OUTSIDE = ("source.outside", FAULT, "A source refers to data outside itself, which no hash would cover.",
                      "Copy the data into the file, as `h5repack --merge` does, or add the record to `exclude`.")
    SOURCE_NOT_CARRIED = ("source.not_carried", WARNING, "An array has no place in the release.",
                          "Keep the source if you need it.")
    SOURCE_GAPS = ("source.gaps", DOUBT, "An array lacks chunks, which would read as its fill value, usually 0.",
                   f"Unless the values really were all that, copy the source again, {OR_SKIP}")
    SOURCE_COLOURS = ("source.colours", WARNING, "The file does not say whether its images are RGB or BGR.",
                      "Look at the report. If the colours are right, set the source's `channel_order: rgb`. If red and "
                      "blue are swapped, as they are after passing RGB to cv2.imencode, set `channel_order: bgr`.")
    SOURCE_UPRIGHT = ("source.upright", WARNING, "The file does not say which way up its images are.",
                      "Look at the report. Then state it with the source's `flip: vertical`, or with `none`.")
    SPARE_FRAMES = ("source.spare_frames", HARMLESS, "Frames after an episode's last action were left out.",
                    "Nothing to do: each action keeps the observation that came before it.")
    ACTIONS_SHIFTED = ("source.actions_shifted", HARMLESS, "Each observation got the action that followed it.",
                       "To keep the rows as they were stored, set the source's `shift_actions: false`.")
    DELAYED = ("source.delayed", HARMLESS, "`delay` moved a camera's pictures, and rows without one were left out.",
               "Nothing to do: `provenance/episodes.csv` has the rows that each episode kept.")
    TASKS_REPLACED = ("source.tasks_replaced", WARNING, "One `task` replaced the differing tasks that a source has.",
                      "Remove `task` to keep them, or reword them one by one with `tasks`.")
    SOURCE_RATE = ("source.rate", WARNING, "The recipe's `fps` is not the rate that the file gives.",
                   "The source's `fps` says at what rate the rows were recorded. To change the rate, give the dataset "
                   "an `fps` instead.")
    CONTROLLER_CHANGED = ("source.controller", WARNING, "A simulator's controller changed during an episode.",
                          "meta/bake.json lists such episodes. `exclude` them if their actions mean something else.")
    SOURCE_MISMATCH = ("source.mismatch", FAULT,
                       "Sources differ in rate, features, types, shapes, channel names or image size.",
                       "Remove the feature with `drop_features`, or the odd record with `exclude`.")
    MIXED_MEANING = ("source.mixed_meaning", DOUBT, "A channel seems to have another unit or meaning in some episodes.",
                     "Make the channels the same with each source's `derive`.")
    SOURCE_DISAGREES = ("source.disagrees", WARNING,
                        "Sources disagree on a description, which the release therefore leaves out.",
                        "Make it the same in every source. Each record keeps its source's value.")
    SOURCE_SPLITS = ("source.splits", WARNING, "The recipe puts episodes into `train` that their source holds out.",
                     "To keep the sources' own splits, remove `splits`.")
    SPLITS_UNREADABLE = ("source.splits_unreadable", DOUBT, "A source does not say which episodes it holds out.",
                         "Correct that file, or they may be trained on.")
    CARRY_LOST = ("source.carry_lost", DOUBT, "Something that `carry` names cannot be published.",
                  "Remove it from `carry`, or leave that video whole.")
    TOO_MANY_SKIPPED = ("source.skipped", FAULT, "More was left out than the recipe allows, or nothing is left.",
                        "Repair the sources, `exclude` them, or raise `max_skipped`.")

    BAG_INCOMPLETE = ("bag.incomplete", FAULT, "A bag is cut short or damaged, or lacks messages that it lists.",
                      "Copy it again. If the recorder crashed, `on_error: skip` releases the part that is intact.")
    BAG_MESSAGE = ("bag.message", FAULT, "A message does not decode, or lacks what a feature takes from it.",
                   "Correct the feature's `topic` and `field`, or add the record to `exclude`.")
    BAG_SPLIT = ("bag.split", DOUBT, "A record has only some splits of a recording, so it may be cut mid-motion.",
                 "Put all splits of the recording into a folder, and make that folder the source's `path`.")
    BAG_MIXED = ("bag.mixed", DOUBT, "A feature's messages differ in their frame of reference, or in their camera.",
                 f"Take the feature from a topic that keeps to one frame, {OR_SKIP}")
    BAG_PUBLISHERS = ("bag.publishers", DOUBT, "Two publishers seem to take turns in sending the same value.",
                      f"Take the feature from a topic that only one node sends, {OR_SKIP}")
    BAG_PACKETS = ("bag.packets", WARNING, "Video packets were lost, which spoils the images up to the next keyframe.",
                   "Watch the episode with `episeal review`. Record over a reliable connection.")
    BAG_PACKET_GAP = ("bag.packet_gap", DOUBT, "Images follow a gap in their video, where a loss would go unnoticed.",
                      f"Play the topic to see whether they are spoiled, {OR_SKIP}")
    BAG_LOW_BITS = ("bag.low_bits", WARNING, "Grey images of 16 bits were recorded with only their upper 8.",
                    "Record the raw topic, or compress it as PNG.")
    BAG_OUTCOME = ("bag.outcome", DOUBT, "Sampling would lose or repeat a reward, a success or an end flag.",
                   "Remove the feature, and make it with `derive`, as from a label of the review sheet.")
    TIME_CLOCK = ("time.clock", FAULT, "Stamps are absent or frozen, step backwards, or come from unrelated clocks.",
                  "For a bag, choose another `clock`. For a file, correct its stamps or their `unit`.")
    TIME_STALE = ("time.stale", FAULT, "A row's sample is older than `max_age`.", f"Raise `max_age`, {OR_SKIP}")
    TIME_OVERLAP = ("time.overlap", FAULT, "There is no time that all of an episode's streams cover.",
                    f"Give a feature that is sent only on change `until_end: true` and `max_age: .inf`, {OR_SKIP}")
    TIME_OFFSET = ("time.offset", WARNING, "Streams differ in how long after their times they were received.",
                   "If that is a sensor's latency, `clock: header` is right. If the computers' clocks were not "
                   "synchronised, use `clock: receive`.")
    TIME_RECEIVE = ("time.receive", WARNING, "Some topics have no usable stamps, so receive times stand in.",
                    "To state it, give those features `clock: receive`.")
    TIME_REORDERED = ("time.reordered", WARNING, "Samples arrived out of order, and were sorted by their times.",
                      "Check that only one sender writes each value to that topic or file.")
    TIME_UNCOVERED = ("time.uncovered", WARNING, "Part of a recording is left out, as one stream does not cover it.",
                      "Check that sensor. To hold a last command, give it `until_end: true` and `max_age: .inf`.")
    TIME_CUT_SHORT = ("time.cut_short", DOUBT, "A sensor misses much of an episode, which then lacks its start or end.",
                      f"Remove that feature with `drop_features`, {OR_SKIP}")
    TIME_MARKERS = ("time.markers", DOUBT, "An episode has a start marker and no stop marker, so its end is unknown.",
                    f"Check the `stop` of `episode_markers`, {OR_SKIP}")

    FILE_MISSING = ("file.missing", FAULT, "A file that the dataset needs is absent.", RESTORE)
    FILE_LFS = ("file.lfs_pointer", FAULT, "A file is a Git LFS pointer instead of its content.",
                "Run `git lfs pull` in the clone, or add the record to `exclude`.")
    FILE_UNREADABLE = ("file.unreadable", FAULT, "A file is cut short or damaged.", RESTORE)
    FILE_CODEC = ("file.codec", FAULT, "An array is compressed with a codec that episeal cannot decode it with.",
                  "Save it with another compression, or leave it out with `drop_features`.")
    FILE_LIMIT = ("file.limit", FAULT, "An input is past a stated limit of size or nesting.",
                  "Split or simplify it; docs/limits.md lists the limits.")
    FILE_STRAY = ("file.stray", REPAIRABLE, "A parquet file belongs to no episode, and lerobot would read it.",
                  "Move the file away. A build leaves it out.")

    INFO_INVALID = ("info.invalid", FAULT, "meta/info.json lacks a version, rate or features that make sense.",
                    "Correct meta/info.json.")
    INFO_STORAGE = ("info.storage", FAULT, "The dataset uses Lance or another storage than parquet and MP4.",
                    "Write it in LeRobot's default storage, or add the record to `exclude`.")
    INFO_VERSION = ("info.version", REPAIRABLE, "The files are laid out as another LeRobot version than is declared.",
                    REBUILD)
    INFO_TOTALS = ("info.totals", REPAIRABLE, "A total in meta/info.json is not that of the data.", REBUILD)
    INFO_NUMBER = ("info.number", REPAIRABLE, "A rate or size in meta/info.json is not a positive number.", REBUILD)
    INFO_SPLITS = ("info.splits", HARMLESS, "The splits name episodes that do not exist.", REBUILD)
    INFO_TEMPLATE = ("info.template", REPAIRABLE, "A path template does not lead to the files.", REBUILD)
    INFO_MODALITY = ("info.modality", WARNING, "meta/modality.json does not fit the features.",
                     "Correct the source's meta/modality.json before training with GR00T.")

    FEATURE_MISSING = ("feature.missing", FAULT, "A declared feature has no column or no video files.",
                       "Restore it, or list it under `drop_features`.")
    FEATURE_CONFLICT = ("feature.conflict", FAULT, "A feature's data and description disagree in meaning.",
                        "Correct meta/info.json, or list the feature under `drop_features`.")
    FEATURE_DERIVED = ("feature.derived", REPAIRABLE, "A standard column is absent or undeclared.", REBUILD)
    FEATURE_UNDECLARED = ("feature.undeclared", REPAIRABLE, "A column is not declared, so lerobot cannot open it.",
                          "A build drops the column. To keep it, declare it in meta/info.json.")
    FEATURE_TYPE = ("feature.type", HARMLESS, "A declared type, codec or axis order is not the stored one.", REBUILD)
    FEATURE_SHAPE = ("feature.shape", REPAIRABLE, "A declared shape or kind of number is not the stored one.", REBUILD)
    NAMES_NESTED = ("feature.names_nested", HARMLESS, "Channel names are not a flat list, which some trainers need.",
                    REBUILD)
    NAMES_UNFIT = ("feature.names", WARNING, "A feature does not have one distinct name for each channel.",
                   "Correct meta/info.json, or name the channels with `derive`.")
    FEATURE_NARROWED = ("feature.narrowed", HARMLESS, "A feature was cast to the type that the recipe declares.",
                        "The manifest gives the largest error.")

    TASKS_INVALID = ("tasks.invalid", FAULT, "The task table has no clear pairs of number and text.",
                     "Correct the task table.")
    TASKS_LAYOUT = ("tasks.layout", REPAIRABLE,
                    "The task table is out of order or has no text index, so lerobot gives wrong tasks.", REBUILD)
    TASKS_UNKNOWN = ("tasks.unknown", FAULT, "A row has no task, or a task number that the task table lacks.",
                     f"Correct the row or the table, {OR_SKIP}")
    TASKS_MISMATCH = ("tasks.mismatch", FAULT, "A row's task is not among those listed for its episode.",
                      f"Correct whichever is wrong, {OR_SKIP}")
    TASKS_IGNORED = ("tasks.ignored", HARMLESS, "A source's own tasks are faulty, and the recipe replaces them.",
                     "Nothing to do.")
    TASKS_UNUSED = ("tasks.unused", HARMLESS, "A task is listed, and no row uses it.",
                    "A build drops it. If another column refers to it, name that column in `task_columns`.")
    TASKS_COLUMN = ("tasks.column", DOUBT, "A column looks like task numbers, and may need renumbering.",
                    "Set the source's `task_columns` to the columns that index the task table, or to [].")

    EPISODES_INVALID = ("episodes.invalid", FAULT, "The episode table has a broken or repeated entry.",
                        "Correct the episode table.")
    EPISODES_ORDER = ("episodes.order", REPAIRABLE, "Episodes are out of order, or their numbers have gaps.", REBUILD)
    EPISODES_POINTER = ("episodes.pointer", REPAIRABLE,
                        "An episode's file pointer or row range is absent or wrong, and follows from the data.",
                        REBUILD)
    EPISODES_ROWS = ("episodes.rows", FAULT, "An episode's rows are absent, repeated or not of its stated length.",
                     f"Restore the data file, {OR_SKIP}")
    EPISODES_UNLISTED = ("episodes.unlisted", FAULT, "Rows belong to an episode that the episode table lacks.",
                         f"Complete the episode table, {OR_SKIP}")

    EPISODES_COLUMN = ("episodes.column", WARNING, "A further column of the episode table is not carried as it is.",
                       "provenance/manifest.json keeps the source's values, under each episode's `notes`.")
    EPISODES_STALE = ("episodes.stale_column", DOUBT, "Rows were cut, and a published column may still count them.",
                      "Take the column out of the source's `carry`, or keep the source's rows.")
    SCORES_INVALID = ("scores.invalid", FAULT, "A parquet file in scores/ is not as lerobot writes its scores.",
                      "Score the dataset again, or list the file under `drop_features`.")
    SCORES_STALE = ("scores.stale", FAULT, "Episodes were removed, cut or reordered after the dataset was scored.",
                    "Score the dataset again, or list the file under `drop_features`.")
    SCORES_MISMATCH = ("scores.mismatch", FAULT, "Sources' score files of one name differ in columns or signals.",
                       "Score them alike, rename one's file, or list it under `drop_features`.")
    SCORES_MIXED = ("scores.mixed", DOUBT, "Sources' scores of one name may come from different models or settings.",
                    "Score them alike, rename one's file, or list it under `drop_features`.")
    ROWS_INDEX = ("rows.index", REPAIRABLE, "`index` or `frame_index` does not count as it should.", REBUILD)
    ROWS_ORDER = ("rows.order", FAULT, "An episode's rows are out of order, or some are lost.",
                  f"Restore the data file, {OR_SKIP}")
    ROWS_LENGTH = ("rows.length", FAULT, "An episode's arrays differ in length.",
                   f"Remove the odd one with `drop_features`, {OR_SKIP}")
    ROWS_VALUE = ("rows.value", FAULT, "A value is NaN, infinite, null or of the wrong shape.",
                  f"Correct it, remove the feature with `drop_features`, {OR_SKIP}")

    ROWS_HUGE = ("train.uint64", WARNING, "A uint64 value is 2^63 or more, and lerobot cannot load its row.",
                 "Leave the feature out with `drop_features`, or make it smaller with `derive`.")
    NO_SIGNAL = ("train.missing_feature", WARNING, "There is no `observation.state` or no `action` to train on.",
                 "Make one with `rename` or `derive`.")
    NEXT_CAMERA = ("train.camera_name", WARNING, "A camera's name makes lerobot's ACT raise KeyError.",
                   "Leave it out with `drop_features`, or `rename` it to start with `observation.`.")
    TRAINER_LIMIT = ("train.limit", WARNING, "A trainer's usual settings cannot use all of an export as it is.",
                     "Read the export's card.")
    BASE_ACTION = ("train.base_action", WARNING, "A base's commands are outside `action`, and are not learnt.",
                   "Join them to `action` with `derive`, or leave them out with `drop_features`.")
    TIME_OFF_GRID = ("time.off_grid", REPAIRABLE, "Timestamps are not frame_index / fps, so lerobot fails on rows.",
                     "A build puts them on the grid, and keeps the measured times under provenance/.")
    TIME_DRIFT = ("time.drift", WARNING, "Measured times are more than one frame off the grid.",
                  "The recorder ran slow or unevenly. Set `max_drift` to refuse such episodes.")
    TIME_GAP = ("time.gap", DOUBT, "A source's own times jump by a second or more, or restart, while the robot moves.",
                f"Cut it off with `trim`, or with `keep_from` or `keep_to` in the review sheet, {OR_SKIP}")
    TIME_LIMIT = ("time.limit", FAULT, "Measured times are further off the grid than `max_drift`.",
                  f"Raise `max_drift`, {OR_SKIP}")
    TRIMMED_FLAG = ("trim.flag_lost", WARNING, "A success or a reward lies in rows that were cut off, and is left out.",
                    "The release claims only what its own rows earned. To have it, keep those rows.")
    TRIM_LEAP = ("trim.leap", DOUBT, "The robot moves in a pause that `trim` cuts, so it would leap or lose a grasp.",
                 "Lower `below`, or give `idle` a feature that has this motion, such as the action for a gripper. "
                 "A source's `derive` can join several for the dataset's `trim`.")
    DERIVED_NAMES = ("derive.names", WARNING, "A derived feature has no channel names, as they could not follow.",
                     "Give it `names`, as in `derive: {action: {value: joints, names: [x, y, z]}}`.")
    ROBOTS_LOST = ("robots.not_carried", DOUBT, "A source is a release of several robots, and would count as one here.",
                   "Its padding would count as real. To keep them apart, build from its own sources.")
    DERIVED_EARLY = ("derive.before_rate", DOUBT, "A source's formula uses `next` before a new rate or cut pauses.",
                     "It spans one row of the source. To span one of the release, move it to the dataset's `derive`.")
    DERIVED_JUMP = ("derive.angle_jump", DOUBT, "A formula subtracts across an angle's wrap or a change of sign.",
                    "Write `difference(x, y)` in place of `x - y`.")
    TIME_DIFFERENCES = ("time.differences", DOUBT, "Actions are differences for one row, and the rate changes.",
                        "Make them anew from the state with the dataset's `derive`, or keep the source's rate.")
    DERIVED_VALUE = ("derive.value", FAULT, "A formula or a `transform` gives a value that cannot be stored.",
                     f"Correct it, {OR_SKIP}")
    DEPTH_UNMOVED = ("picture.depth_unmoved", DOUBT, "Cameras changed, and a map of depth or other values did not.",
                     "Give it an entry of its own, or `rename` it after its camera, as in `top` and `top_depth`.")
    DEPTH_UNDECLARED = ("picture.deep", WARNING, "Images of over 8 bits are not declared as depth.",
                        "If they are depth, give their unit in the dataset's `depth`.")
    DEPTH_INVALID = ("picture.depth_invalid", HARMLESS, "Depths that are not finite became 0, which means no reading.",
                     "Nothing to do.")
    BARE_PIXELS = ("picture.bare_pixels", FAULT, "An array may hold flat rows of pixels, or numbers.",
                   "In the source's `features`, give its `size` to make it a camera, or its `dtype` to keep numbers.")
    LANGUAGE_LOST = ("language.left_out", WARNING, "Entries of a language column were left out, as they no longer fit.",
                     "Annotate the release again if you train on them.")
    SUBTASKS_INVALID = ("language.subtasks", FAULT, "A source's subtask has no text, or no frame of its own.",
                        f"Correct the source, read none with the source's `subtasks: false`, {OR_SKIP}")
    LANGUAGE_MOVED = ("language.moved", DOUBT, "A lower rate puts a language event about an image on another image.",
                      "It may be up to half a frame off. Keep the source's rate, or drop `language_events`.")
    TIME_THINNED = ("time.thinned", WARNING, "A flag is set only between the rows that a lower rate keeps.",
                    "It is sampled, as a state is. If it marks events, `rename` it to begin with `next.`.")
    TIME_RATE = ("time.rate", FAULT, "Timestamps follow another rate than `fps`, and no video says which is right.",
                 "Correct `fps` in meta/info.json, or add the record to `exclude`.")

    VIDEO_TRUNCATED = ("video.truncated", FAULT, "A video file ends before an episode's frames do.",
                       f"Restore the file, {OR_SKIP}")
    VIDEO_LENGTH = ("video.length", FAULT, "An episode does not have exactly one image for each row.",
                    f"Restore the recording, {OR_SKIP}")
    VIDEO_WINDOW = ("video.window", FAULT, "An episode's place in its video is unknown or overlaps another's.",
                    f"Correct the episode table, {OR_SKIP}")
    VIDEO_TIMES = ("video.times", FAULT, "A video's frames are not at multiples of 1 / fps.",
                   f"Write the video again at the dataset's rate, {OR_SKIP}")
    VIDEO_SIZE = ("video.size", FAULT, "An image's size is not that of its camera.",
                  f"Remove the camera with `drop_features`, {OR_SKIP}")
    VIDEO_DECODE = ("video.decode", FAULT, "An image does not decode.", f"Restore the file, {OR_SKIP}")
    VIDEO_DIFFERS = ("video.differs", FAULT, "An image that episeal encoded does not match its source.",
                     f"Choose another `codec` under `encoding`, {OR_SKIP}")
    VIDEO_ENCODER = ("video.encoder", FAULT, "The encoder refuses these images or settings.",
                     "Choose another codec. AV1 takes any size, and `encoding: {codec: h264}` rates above 240.")
    VIDEO_RETRIED = ("video.retried", WARNING, "A clip failed its proof, and passed at a slower, better setting.",
                     "If many do, lower `quality`, `preset` or `keyframe_interval` under `encoding`.")
    VIDEO_GPU = ("video.gpu", WARNING, "A GPU encoded a camera. The images are proved; the bytes may not repeat.",
                 "For a release that can be reproduced, set `hardware: {encoder: cpu}`.")
    VIDEO_UNUSED = ("video.unused", WARNING, "A video file holds frames that no episode uses.",
                    "A build leaves them out. Unless episodes were trimmed or deleted, rows may have been lost.")
    VIDEO_LONG = ("video.long", WARNING, "A video is so long that lerobot fails on some of its rows.",
                  "A build cuts files between episodes. For one episode of over 1,024 s, use lerobot 0.7.1. "
                  "Past 2,048 s, give any lerobot a larger `tolerance_s`.")
    VIDEO_SPARSE = ("video.keyframes", WARNING, "A video has few keyframes, so a trainer samples its frames slowly.",
                    "Set `reencode: true` in the dataset.")
    VIDEO_ROTATED = ("video.rotated", HARMLESS, "A video has rotation metadata, which only some decoders apply.",
                     "A build encodes it again, the way up that a player shows it.")
    VIDEO_AUDIO = ("video.audio_dropped", WARNING, "A video lost its carried audio when it was cut or encoded.",
                   "Keep the source if you need the audio.")
    VIDEO_CUT = ("video.cut", HARMLESS, "A build cut the kept frames out of a video file, by packet copy.",
                 "Nothing to do: the images are unchanged.")
    VIDEO_RETIMED = ("video.retimed", REPAIRABLE, "A video has a frame for each row, but other times or no MP4 file.",
                     "A build copies its packets into an MP4 file, with the times of the rows.")
    VIDEO_REENCODED = ("video.reencoded", WARNING, "An episode was encoded again, as no key frame allowed a cut.",
                       "To keep its original packets, restore the frames or episodes that were left out beside it.")
    VIDEO_CODECS = ("video.codecs", WARNING, "One camera's files use several codecs.",
                    "lerobot reads this; its editing tools may not.")

    STATS_MISSING = ("stats.missing", HARMLESS, "Statistics are absent or unreadable; training needs them.", REBUILD)
    STATS_WRONG = ("stats.wrong", REPAIRABLE, "Statistics misdescribe the data.", REBUILD)
    STATS_RELATIVE = ("stats.relative", WARNING, "The statistics of `action` are those of relative actions.",
                      "Train on them only with `use_relative_actions`. A release has absolute statistics instead.")
    STATS_STALE_INDEX = ("stats.stale_index", HARMLESS,
                         "An episode's statistics of an index column date from before a renumbering.", REBUILD)

    DUPLICATE = ("quality.duplicate", WARNING, "An episode has the same rows and images as another.",
                 "Check whether a recording was copied, and `exclude` the copy.")
    BLACK = ("quality.black", WARNING, "A camera is black or dark, in a whole episode or a stretch of it.",
             "Watch it with `episeal review`. If the camera failed, trim or drop the episode.")
    FROZEN = ("quality.frozen", WARNING, "A camera shows one picture while the robot moves.",
              "Watch it with `episeal review`. If the camera stalled, trim or drop the episode.")
    REPEATED = ("quality.repeated", WARNING, "A camera repeats pictures, so its true rate is below the dataset's.",
                "Check the camera's rate and its link. To train at its true rate, set the dataset's `fps`.")
    CAMERA_SWAPPED = ("quality.camera_swapped", WARNING, "A camera shows the view that another has elsewhere.",
                      "Watch it with `episeal review`. Swap the names with `rename`, or drop the episode.")
    CAMERA_DELAY = ("quality.camera_delay", WARNING, "A camera's pictures are out of step with the robot's motion.",
                    "Look at the plot in the report. If it agrees, state the camera's `delay` in the source.")
    STATE_FROZEN = ("quality.frozen_state", WARNING, "The state does not change while the actions move.",
                    "Watch it with `episeal review`. If a sensor stalled, trim or drop the episode.")
    SPIKE = ("quality.spike", WARNING, "A value drops out or jumps for a few frames, and comes back.",
             "Watch it with `episeal review`. If a sensor failed, trim or drop the episode.")
    MIXED_UNITS = ("quality.units", WARNING, "A recording seems to have the same channels in two units.",
                   "Convert one of them with `derive`, as `radians(x)` does.")
    NO_MOTION = ("quality.no_motion", WARNING, "The robot does not move in an episode.",
                 "Watch it with `episeal review`, and drop it unless waiting is the task.")
    DEAD_CHANNEL = ("quality.dead_channel", WARNING, "A channel never changes.",
                    "Check the sensor, and that training does not divide by its deviation.")
    NARROW_RANGE = ("quality.narrow_range", WARNING, "A channel's q01..q99 range would blow up normalisation.",
                    "Clip the channel in training, or normalise it by minimum and maximum.")
    ODD_LENGTH = ("quality.length", WARNING, "An episode is far shorter or longer than the rest.",
                  "Check whether it is an aborted or a forgotten take.")
    PLACEHOLDER_TASK = ("quality.task", WARNING, "A task's text is empty or a placeholder.",
                        "Give the task a real instruction.")

    ARCHIVE_UNSAFE = ("archive.unsafe", FAULT, "An archive has a link, a device, or a member outside its folder.",
                      "Pack the record again from plain files, or add it to `exclude`.")
    FIELD_LAYOUT = ("field.layout", FAULT, "A record is not one HDF5 file with the field and its axes.",
                    "Correct `dataset` or `axes` under `field`, or add the record to `exclude`.")
    FIELD_INEXACT = ("field.inexact", FAULT, "Values are off the quantisation's grid.",
                     "Correct `step`, or accept the error with `tolerance` under `field`.")
    FIELD_RANGE = ("field.range", FAULT, "Values are infinite, or beyond what 16 bits hold.",
                   "Under `field`, correct `offset`, declare a sentinel as `invalid`, or set `clip: true`.")
    FIELD_LOSSY = ("field.lossy", WARNING, "A pack differs from its source, as far as the recipe allows.",
                   "Its row in the manifests gives the error and the count.")
    FIELD_PICTURES = ("field.pictures", FAULT, "Images or their times do not match the field's time axis.",
                      "Restore the record, or add it to `exclude`.")
    FIELD_UNTIMED = ("field.untimed", WARNING, "No times were found for a record's images.",
                     "Name their key as `picture_times` under `field`.")
    LISTING_INVALID = ("listing.invalid", FAULT, "A manifest's rows are wrong, or cannot be made as the recipe says.",
                       "Correct `listing` in the recipe; for a release that you fetched, fetch it again.")
    LISTING_PARTIAL = ("listing.partial", WARNING, "A release does not have the expected number of records.",
                       "manifests/coverage.json says so to its readers.")

    STORE_LAYOUT = ("store.layout", FAULT, "A Zarr store lacks an array, or has one of another type or shape.",
                    "Correct the store, or `schema` and `arrays` in the recipe.")
    STORE_MANIFEST = ("store.manifest", FAULT, "A Zarr release's manifests, attributes and arrays disagree.", FETCH)
    STORE_VARIES = ("store.varies", FAULT, "An array that is stored once for each episode changes within one.",
                    f"Release it without `schema` or `constant`, {OR_SKIP}")
    STORE_CONTENT = ("store.content", FAULT, "An episode is empty, all padding or all zeros, or has bad stroke ids.",
                     f"Correct the source, {OR_SKIP}")
    STORE_SHORT = ("store.short", WARNING, "An episode is shorter than the horizon, so training never sees it.",
                   "To train on it, lower `horizon`.")

    RIG_LIMIT = ("rig.limit", FAULT, "One of the recipe's own checks is past its limit.",
                 "Repair or `exclude` the recording, or change the limit under `check`.")
    RIG_CHANNELS = ("rig.channels", FAULT, "One of the recipe's own checks names channels that do not fit.",
                    "Correct it under `check`.")

    EXPORT_SCORES = ("export.no_scores", WARNING, "An export's format has no place for the release's scores.",
                     "To train with them, use the release or the `lerobot` export.")
    EXPORT_FEATURE = ("export.feature", FAULT, "An export's format cannot hold something as it is.",
                      "Change the feature with `rename` or `drop_features`, or remove the export.")
    HUB_LIMIT = ("hub.limit", WARNING, "A release passes a limit of the Hugging Face Hub on files.",
                 "Split the dataset, or group its records in folders, before uploading it there.")

    LICENCE_UNKNOWN = ("hub.license", WARNING, "The recipe's `license` is not an id that the Hugging Face Hub knows.",
                       "Write one of the Hub's ids, such as `cc-by-4.0`, or `other`.")
    SEAL_MISSING = ("seal.missing", FAULT, "A release lacks SHA256SUMS or a file that it lists.", FETCH)
    SEAL_CHANGED = ("seal.changed", FAULT, "A file does not have the hash that was sealed.", FETCH)
    SEAL_UNLISTED = ("seal.unlisted", FAULT, "A release holds a file that SHA256SUMS does not list.",
                     "Move the file out of the release.")
    SEAL_VERSION = ("seal.version", FAULT, "A release's manifest is in a format that this episeal does not know.",
                    "Upgrade episeal.")
    PROOF_ROWS = ("proof.rows", FAULT, "Rows or tasks differ from the fingerprint of their source.", FETCH)
    PROOF_PICTURES = ("proof.pictures", FAULT, "Images differ from the fingerprint of their source.", FETCH)
    # fmt: on


CODES = {code.id: code for code in Code}
DOUBTS = [code.id for code in Code if code.gravity is DOUBT]
# `on_error: skip` is for bad input, and these are settings that do not fit.
NEVER_SKIPPED = (Code.REVIEW_RANGE.id, Code.TIME_DIFFERENCES.id, Code.DERIVED_EARLY.id)
