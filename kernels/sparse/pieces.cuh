// How SpMM's rung 5 cuts up the long rows.
#pragma once

// Some neighbouring entries of a row, and the row of the workspace that gets their sum.
struct Piece {
  int first, last, slot;
};

struct LongRow {
  int row, first_slot, last_slot;
};
