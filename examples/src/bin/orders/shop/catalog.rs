//! What the shop sells, and what its database holds.

use rusqlite::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Shop, ShopError};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Category {
    name: String,
    /// The products directly in this category.
    products: Vec<Product>,
    subcategories: Vec<Category>,
}

#[derive(Serialize, JsonSchema)]
struct Product {
    sku: String,
    name: String,
    /// In euro cents.
    price_cents: i64,
    /// How many can be ordered.
    stock: u32,
}

pub(crate) struct Table {
    pub(crate) name: String,
    /// Its `CREATE TABLE` statement, with the comments.
    pub(crate) definition: String,
}

impl Shop {
    pub(crate) async fn category_tree(&self) -> Result<Vec<Category>, ShopError> {
        self.transaction(|db| Ok(categories(db, None)?)).await
    }

    pub(crate) async fn tables(&self) -> Result<Vec<Table>, ShopError> {
        self.transaction(|db| {
            let mut select = db.prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'table' ORDER BY name")?;
            let tables = select.query_map([], |row| {
                Ok(Table {
                    name: row.get(0)?,
                    definition: row.get(1)?,
                })
            })?;
            Ok(tables.collect::<Result<_, _>>()?)
        })
        .await
    }
}

fn categories(db: &Connection, parent: Option<u32>) -> rusqlite::Result<Vec<Category>> {
    db.prepare("SELECT id, name FROM categories WHERE parent_id IS ? ORDER BY name")?
        .query_map([parent], |row| {
            let (id, name) = row.try_into()?;
            Ok(Category {
                name,
                products: products(db, id)?,
                subcategories: categories(db, Some(id))?,
            })
        })?
        .collect()
}

fn products(db: &Connection, category: u32) -> rusqlite::Result<Vec<Product>> {
    db.prepare("SELECT sku, name, price_cents, stock FROM products WHERE category_id = ? ORDER BY name")?
        .query_map([category], |row| {
            Ok(Product {
                sku: row.get(0)?,
                name: row.get(1)?,
                price_cents: row.get(2)?,
                stock: row.get(3)?,
            })
        })?
        .collect()
}
