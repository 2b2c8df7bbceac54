//! Finding, placing, cancelling and returning orders.

use mcp_tower::Change;
use mcp_tower::events::Audience;
use rusqlite::{Connection, OptionalExtension, named_params};

use super::types::{Address, Line, MAX_PAGE, NewLine, Status};
use super::{NewOrder, Order, Page, Reason, Refund, STATUS_CHANGED, Search, Shop, ShopError};

impl Shop {
    pub(crate) async fn order(&self, id: u32) -> Result<Order, ShopError> {
        self.transaction(move |db| load(db, id)).await
    }

    pub(crate) async fn search_orders(&self, search: Search) -> Result<Page, ShopError> {
        let limit = search.limit.unwrap_or(20);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(ShopError::Invalid(format!("`limit` must be from 1 to {MAX_PAGE}")));
        }
        self.transaction(move |db| {
            // `instr` and not `LIKE`, in which the caller's `%` and `_` would be wildcards.
            let mut select = db.prepare(
                "SELECT id FROM orders
                 WHERE (:before IS NULL OR id < :before)
                   AND (:status IS NULL OR status = :status)
                   AND (:query IS NULL OR instr(lower(customer), :query) OR EXISTS (
                        SELECT * FROM order_lines JOIN products USING (sku)
                        WHERE order_id = orders.id AND (instr(lower(name), :query) OR instr(lower(sku), :query))))
                 ORDER BY id DESC LIMIT :limit + 1",
            )?;
            let query = search.query.map(|query| query.trim().to_lowercase());
            let params =
                named_params! { ":before": search.before, ":status": search.status, ":query": query, ":limit": limit };
            let ids: Vec<u32> = select.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?;
            let (page, rest) = ids.split_at(ids.len().min(limit.into()));
            Ok(Page {
                orders: page.iter().map(|id| load(db, *id)).collect::<Result<_, _>>()?,
                next_before: page.last().copied().filter(|_| !rest.is_empty()),
            })
        })
        .await
    }

    /// The newest 100 order numbers that begin with these digits.
    pub(crate) async fn order_ids(&self, prefix: String) -> Result<Vec<String>, ShopError> {
        self.transaction(move |db| {
            let sql = "SELECT CAST(id AS TEXT) FROM orders WHERE instr(id, ?) = 1 ORDER BY id DESC LIMIT 100";
            Ok(db
                .prepare(sql)?
                .query_map([prefix], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        })
        .await
    }

    pub(crate) async fn create_order(&self, order: NewOrder) -> Result<Order, ShopError> {
        order.check()?;
        let order = self.transaction(move |db| insert(db, &order)).await?;
        self.announce(Change::Resources).await;
        Ok(order)
    }

    /// Cancelling an order again changes nothing, so a caller that missed the reply can safely retry.
    pub(crate) async fn cancel_order(&self, id: u32) -> Result<Order, ShopError> {
        self.update(id, move |db, order| {
            if order.status != Status::Cancelled {
                order.require(Status::Pending, "cancelled")?;
                for line in &order.lines {
                    db.execute(
                        "UPDATE products SET stock = stock + ? WHERE sku = ?",
                        (line.quantity, &line.sku),
                    )?;
                }
            }
            Ok(Status::Cancelled)
        })
        .await
    }

    pub(crate) async fn return_order(&self, id: u32, reason: Reason, refund: Refund) -> Result<Order, ShopError> {
        self.update(id, move |db, order| {
            order.check_returnable()?;
            db.execute(
                "INSERT INTO returns (order_id, reason, refund) VALUES (?, ?, ?)",
                (id, reason, refund),
            )?;
            Ok(Status::Returned)
        })
        .await
    }

    /// Gives an order the status that `step` returns, and tells its subscribers if that is a change.
    async fn update<F>(&self, id: u32, step: F) -> Result<Order, ShopError>
    where
        F: FnOnce(&Connection, &Order) -> Result<Status, ShopError> + Send + 'static,
    {
        let work = move |db: &Connection| {
            let order = load(db, id)?;
            let status = step(db, &order)?;
            db.execute("UPDATE orders SET status = ? WHERE id = ?", (status, id))?;
            if status != order.status {
                db.execute(
                    "INSERT INTO status_changes (order_id, status) VALUES (?, ?)",
                    (id, status),
                )?;
            }
            Ok((status != order.status, Order { status, ..order }))
        };
        let (changed, order) = self.transaction(work).await?;
        if changed {
            self.announce(Change::Resource(order.uri())).await;
            // Subscribers would find the change by themselves within a minute.
            if let Err(error) = self.events.announce(STATUS_CHANGED, Audience::everyone()).await {
                tracing::warn!(cause = %error, "an event was not announced");
            }
        }
        Ok(order)
    }
}

fn insert(db: &Connection, order: &NewOrder) -> Result<Order, ShopError> {
    let sql = "INSERT INTO orders (customer) VALUES (?) RETURNING id";
    let id = db.query_one(sql, [order.customer.trim()], |row| row.get(0))?;
    for (
        kind,
        Address {
            street,
            city,
            postal_code,
            country,
        },
    ) in order.addresses()
    {
        db.execute(
            "INSERT INTO addresses (order_id, kind, street, city, postal_code, country) VALUES (?, ?, ?, ?, ?, ?)",
            (id, kind, street.trim(), city.trim(), postal_code.trim(), country.trim()),
        )?;
    }
    order.lines.iter().try_for_each(|line| insert_line(db, id, line))?;
    load(db, id)
}

fn insert_line(db: &Connection, id: u32, line: &NewLine) -> Result<(), ShopError> {
    let (sku, quantity) = (line.sku.trim(), line.quantity.get());
    let stock: u32 = db
        .query_one("SELECT stock FROM products WHERE sku = ?", [sku], |row| row.get(0))
        .optional()?
        .ok_or_else(|| ShopError::Invalid(format!("no product has the SKU `{sku}`; the category tree lists them")))?;
    if stock < quantity.into() {
        return Err(ShopError::Conflict(format!(
            "only {stock} of {sku} are in stock, not {quantity}"
        )));
    }
    db.execute("UPDATE products SET stock = stock - ? WHERE sku = ?", (quantity, sku))?;
    db.execute(
        "INSERT INTO order_lines (order_id, sku, quantity, unit_price_cents)
         SELECT ?, sku, ?, price_cents FROM products WHERE sku = ?",
        (id, quantity, sku),
    )?;
    Ok(())
}

pub(super) fn load(db: &Connection, id: u32) -> Result<Order, ShopError> {
    let (customer, status, placed_on) = db
        .query_one(
            "SELECT customer, status, placed_on FROM orders WHERE id = ?",
            [id],
            |row| row.try_into(),
        )
        .optional()?
        .ok_or(ShopError::NoSuchOrder(id))?;
    let lines: Vec<Line> = db
        .prepare(
            "SELECT sku, name, quantity, unit_price_cents FROM order_lines JOIN products USING (sku)
             WHERE order_id = ? ORDER BY order_lines.rowid",
        )?
        .query_map([id], |row| {
            Ok(Line {
                sku: row.get(0)?,
                name: row.get(1)?,
                quantity: row.get(2)?,
                unit_price_cents: row.get(3)?,
            })
        })?
        .collect::<Result<_, _>>()?;
    let address = |kind: &str| {
        let sql = "SELECT street, city, postal_code, country FROM addresses WHERE order_id = ? AND kind = ?";
        db.query_one(sql, (id, kind), |row| {
            Ok(Address {
                street: row.get(0)?,
                city: row.get(1)?,
                postal_code: row.get(2)?,
                country: row.get(3)?,
            })
        })
    };
    Ok(Order {
        id,
        customer,
        status,
        placed_on,
        total_cents: lines
            .iter()
            .map(|line| i64::from(line.quantity) * line.unit_price_cents)
            .sum(),
        lines,
        shipping_address: address("shipping")?,
        billing_address: address("billing").optional()?,
    })
}
