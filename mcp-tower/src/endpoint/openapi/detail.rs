//! How large a schema may be, and the steps by which a larger one gives up detail.

/// About how many bytes of JSON one operation's schemas may take.
pub(super) const INPUT_BUDGET: usize = 256 << 10;
pub(super) const OUTPUT_BUDGET: usize = 32 << 10;

/// How many schemas may be inside one another. Clients' JSON parsers stop at 128 levels, and each takes two.
pub(super) const MAX_NESTING: usize = 50;

/// How many schemas one input or output may consist of. The core refuses somewhat more.
pub(super) const MAX_PARTS: usize = 18_000;

pub(super) const EVERY_LEVEL: usize = usize::MAX;

/// How many levels of an output are described, tried in turn until the schema fits its budget.
pub(super) const OUTPUT_DEPTHS: [usize; 5] = [EVERY_LEVEL, 4, 3, 2, 1];

/// The same for an input, which first gives up the documentation of its inner fields, then their checks, and
/// last its subtypes.
pub(super) const INPUT_DETAILS: [Detail; 12] = [
    Detail::new(EVERY_LEVEL, EVERY_LEVEL),
    Detail::new(EVERY_LEVEL, 3),
    Detail::new(EVERY_LEVEL, 1),
    Detail::new(8, 1),
    Detail::new(6, 1),
    Detail::new(4, 1),
    Detail::new(3, 1),
    Detail::new(2, 1),
    Detail::new(EVERY_LEVEL, 1).without_subtypes(),
    Detail::new(4, 1).without_subtypes(),
    Detail::new(2, 1).without_subtypes(),
    Detail::new(1, 0).without_subtypes(),
];

/// How much of a schema is kept, in levels of objects and lists.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub(super) checked: usize,
    pub(super) documented: usize,
    pub(super) lists_subtypes: bool,
}

impl Detail {
    pub(super) const fn new(checked: usize, documented: usize) -> Self {
        Self {
            checked,
            documented,
            lists_subtypes: true,
        }
    }

    const fn without_subtypes(mut self) -> Self {
        self.lists_subtypes = false;
        self
    }
}
