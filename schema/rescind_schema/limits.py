"""Every bound of the ledger, with its reason."""

KIB = 1024
MIB = 1024 * KIB

#: A record's content. It is decrypted whole on every read.
RECORD_BYTES = 1 * MIB
#: A message or a tool's result: a file of 20 MiB in base64, which still fits one HTTP request.
CONTENT_BYTES = 28 * MIB
#: What does not fit a record is cut into pieces that do. Few enough go in one entry that it stays
#: under the 8 MiB at which managed Kafka services cap a message.
PIECE_BYTES = RECORD_BYTES - 1 * KIB
ENTRY_PIECES = 4
#: A transaction is checked in one step that holds up the other writers of its space.
TRANSACTION_RECORDS = 10_000
TRANSACTION_BYTES = 8 * MIB
#: One log entry: a full transaction, with room for its events and the cipher's overhead.
ENTRY_BYTES = 16 * MIB
#: Waiting commands stop joining an entry at this size, so that one of any size still fits.
GROUP_BYTES = 1 * MIB
#: Deeper JSON would exhaust the stack of a recursive reader.
JSON_DEPTH = 64
#: Names of agents, roles, sources and tools are stored in the clear in every event that uses them.
NAME_CHARS = 256
#: Subjects, attributes, owners, session names and keys.
LABEL_CHARS = 4096
#: A space's name is also a file name.
SPACE_CHARS = 64
#: Edges that one step of a cascade follows, which bounds how long it holds up other writers.
STEP_EDGES = 2_000
#: Ids in each list of a published revocation, which has to fit one message.
NOTICE_IDS = 10_000
#: Items in one page of a listing, and results of one recall.
PAGE_ITEMS = 1_000
#: A page also ends with the record that takes its content to this size.
PAGE_BYTES = 1 * MIB
#: Rows that one page of a filtered listing looks at before it hands back a cursor.
PAGE_SCAN = 20_000
#: How long a call keeps trying for its turn at a busy space.
DEADLINE_SECONDS = 30.0
#: A longer lease would let one abandoned transaction block the gate for days.
LEASE_SECONDS = 24 * 3600.0
#: Tool calls in a row that a rebuilt model may make beyond those that it made the first time.
REBUILD_EXTRA_TURNS = 8
#: Records whose witnesses one query may ask for. Each costs a walk of its ancestors.
WITNESSED_RECORDS = 128
#: A tool counts as running for this long after its process last said so. The lease grows with the
#: tool's age, so that one which runs for hours writes few entries.
RUNNING_SECONDS, LONGEST_RUNNING_SECONDS = 30.0, 300.0
#: Stamps that one request may say a running tool has received.
HEARD_STAMPS = 1_000
#: Agents that may write in one session beside its own.
GUESTS = 64


def running_seconds(age: float) -> float:
    """The lease of a tool that has been running for so many seconds."""
    return min(max(age, RUNNING_SECONDS), LONGEST_RUNNING_SECONDS)
