PRAGMA foreign_keys = ON;

CREATE TABLE categories (
    id        INTEGER PRIMARY KEY,
    parent_id INTEGER REFERENCES categories, -- null at the top of the tree
    name      TEXT NOT NULL
) STRICT;

CREATE TABLE products (
    sku         TEXT PRIMARY KEY COLLATE NOCASE,
    category_id INTEGER NOT NULL REFERENCES categories,
    name        TEXT NOT NULL,
    price_cents INTEGER NOT NULL, -- in euro cents, like every amount
    stock       INTEGER NOT NULL CHECK (stock >= 0)
) STRICT;

CREATE TABLE orders (
    id        INTEGER PRIMARY KEY,
    customer  TEXT NOT NULL,
    status    TEXT NOT NULL DEFAULT 'pending', -- or shipped, delivered, cancelled, returned
    placed_on TEXT NOT NULL DEFAULT (date()) -- YYYY-MM-DD, in UTC
) STRICT;

CREATE TABLE order_lines (
    order_id         INTEGER NOT NULL REFERENCES orders,
    sku              TEXT NOT NULL REFERENCES products,
    quantity         INTEGER NOT NULL CHECK (quantity > 0),
    unit_price_cents INTEGER NOT NULL -- the price when the order was placed
) STRICT;

CREATE INDEX order_lines_by_order ON order_lines (order_id);

CREATE TABLE addresses (
    order_id    INTEGER NOT NULL REFERENCES orders,
    kind        TEXT NOT NULL, -- shipping or billing
    street      TEXT NOT NULL,
    city        TEXT NOT NULL,
    postal_code TEXT NOT NULL,
    country     TEXT NOT NULL,
    PRIMARY KEY (order_id, kind)
) STRICT;

CREATE TABLE returns (
    order_id INTEGER PRIMARY KEY REFERENCES orders,
    reason   TEXT NOT NULL, -- damaged, wrong_item or unwanted
    refund   TEXT NOT NULL -- original_payment or store_credit
) STRICT;

-- SQLite has one writer at a time, so rows are committed in the order of their numbers.
CREATE TABLE status_changes (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    order_id INTEGER NOT NULL REFERENCES orders,
    status   TEXT NOT NULL,
    time     INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;
