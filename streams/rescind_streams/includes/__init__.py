"""One knowledge base under many spaces.

A space that includes a *source* searches the source's own index. When it hands one of the source's
records to a session, it records a *link*: a record with the original's id, standing and
restrictions, and none of its content. From then on lineage, the gate and repairs treat the link as
any other record, and `Tables.body` fetches its content from the source.

The two logs are never written together. Instead the including space asks where the source's log
ends before it answers, and first *follows* whatever has happened to the originals of its links. So
a revocation holds there from the moment that it is in the source's log, whoever has died since.
Idle spaces are brought along by a cluster's processors, and in a folder by the caller who revokes.

A call may hold its space's turn while it waits for the source's. That cannot deadlock, because a
space which includes others cannot itself be included.

    sources    reading a source, and learning what has changed in it
    following  keeping one space's links level with their originals
    ranking    one ranking from several indexes
    commands   the requests that work on more than one space
"""
