/** What a logged request was. The rollup's `kind` has the same numbers. */
export const KIND = { computed: 0, hit: 1, warm: 2 } as const;

/** Requests of one kind, close in time: the kind, the first and last time, how many, and the slowest, or 0 if unknown. */
export const ENTRIES = "'Array(Tuple(UInt8, UInt32, UInt32, UInt32, UInt32))'";
