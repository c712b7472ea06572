//! The rules that no pattern can state. A rule file switches each on, and gives it its name.

macro_rules! builtins {
    ($($variant:ident $name:literal [$($condition:literal),*];)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum Builtin { $($variant),* }

        impl Builtin {
            pub const ALL: &[Builtin] = &[$(Builtin::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Builtin::$variant => $name),* }
            }

            /// Its side conditions. They are always checked.
            pub fn conditions(self) -> &'static [&'static str] {
                match self { $(Builtin::$variant => &[$($condition),*]),* }
            }
        }
    };
}

builtins! {
    MergeScalar "merge-scalar" ["same-base", "no-conflict-between", "cannot-fault", "aligned-tuple", "registers-free"];
    MergeAcrossBlocks "merge-across-blocks" ["same-base", "base-available", "cannot-fault", "registers-free"];
    MergeLds "merge-lds" ["same-base", "same-exec-and-m0", "no-conflict-between", "aligned-address", "registers-free"];
    PairLds "pair-lds" ["same-base", "same-exec-and-m0", "no-conflict-between", "offset-fits", "registers-free"];
    RebaseLds "rebase-lds" ["same-base", "same-exec-and-m0", "no-conflict-between", "offset-fits", "registers-free"];
    MergeVector "merge-vector" ["same-base", "same-exec-and-m0", "no-conflict-between", "aligned-address", "registers-free"];
    FoldOffset "fold-offset" ["base-available", "offset-fits"];
    SimplifyMask "simplify-mask" ["equal-on-all-lanes", "source-available", "scc-dead"];
    DropRestore "drop-exec-write" ["exec-unread"];
    DropQuadSwitch "drop-quad-switch" ["quads-are-whole", "scc-dead"];
    FuseSaveexec "fuse-saveexec" ["exec-unchanged", "readers-can-follow", "scc-dead"];
    FuseCompare "fuse-cmpx" ["mask-has-one-reader", "sources-unchanged", "scc-dead"];
    BranchOnScc "branch-on-scc" ["uniform-mask", "exec-not-zero", "scc-dead"];
    DropM0 "drop-m0-write" ["same-value-on-all-paths", "no-call-between"];
    GroupM0 "group-m0-users" ["same-value", "users-can-rise"];
    HoistM0 "hoist-m0-write" ["loop-invariant", "m0-dead-before"];
    Unspill "unspill" ["only-spills-touch-it"];
    Evict "evict" ["lanes-covered", "no-more-scratch"];
    Reuse "reuse" ["holder-available", "lanes-covered", "same-loop"];
    Propagate "propagate" ["holder-available", "lanes-covered", "operand-limits"];
    ShareConstant "share-constant" ["lanes-covered", "registers-free", "no-call-between"];
    DropMove "drop-repeated-move" ["same-value-on-all-paths", "lanes-covered", "same-loop", "no-call-between"];
    Coalesce "coalesce" ["no-interference", "aligned-tuple"];
    JoinMoves "join-moves" ["aligned-tuple", "source-unchanged"];
    ReducePressure "reduce-pressure" ["dependences-kept"];
    HoistReaders "hoist-readers" ["same-threads", "operands-ready"];
    Preload "preload" ["base-available", "cannot-fault", "registers-free"];
    HideLatency "hide-latency" ["dependences-kept", "registers-free"];
}
