//! Reads a list of any length from the API server, about a megabyte at a time.

use std::borrow::Cow;
use std::fmt::Write;

use kube::Client;
use tokio_util::task::AbortOnDropHandle;

use super::api::{self, ApiError};
use crate::json::{Document, Json};

/// Objects range from a hundred bytes to a megabyte, so each page's size sets the next one's count.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_OBJECTS: usize = 20;
pub(super) const MAX_PAGE_OBJECTS: usize = 1000;

pub struct Page(Document<'static>);

impl Page {
    pub fn items(&self) -> impl Iterator<Item = Json<'_>> {
        self.0.root().items_of("items")
    }

    /// The resource version of the whole list.
    pub fn version(&self) -> Option<Cow<'_, str>> {
        self.0.root().str_at(&["metadata", "resourceVersion"])
    }
}

/// A list that fetches its next page while the caller works on the last.
pub struct Pages {
    client: Client,
    /// The path and the query, up to a `?` or an `&`.
    request: String,
    accept: &'static str,
    most: usize,
    coming: Option<AbortOnDropHandle<Result<Document<'static>, ApiError>>>,
}

impl Pages {
    /// Starts listing `collection`. Parameters with an empty value are left out.
    pub fn new(
        client: &Client,
        collection: &str,
        query: &[(&str, &str)],
        accept: &'static str,
    ) -> Self {
        Self::of_at_most(MAX_PAGE_OBJECTS, client, collection, query, accept)
    }

    /// The same with at most `most` objects in a page, for a kind whose objects differ widely in size.
    pub(super) fn of_at_most(
        most: usize,
        client: &Client,
        collection: &str,
        query: &[(&str, &str)],
        accept: &'static str,
    ) -> Self {
        let mut request = format!("{collection}?");
        for (name, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
            let _ = write!(request, "{name}={}&", api::escape(value));
        }
        let mut pages = Self { client: client.clone(), request, accept, most, coming: None };
        pages.fetch(&format!("limit={}", FIRST_PAGE_OBJECTS.min(most)));
        pages
    }

    fn fetch(&mut self, position: &str) {
        let (client, accept) = (self.client.clone(), self.accept);
        let path = format!("{}{position}", self.request);
        let task = tokio::spawn(async move { api::get(&client, &path, accept).await });
        self.coming = Some(AbortOnDropHandle::new(task));
    }

    pub async fn next(&mut self) -> Result<Option<Page>, ApiError> {
        let Some(coming) = self.coming.take() else {
            return Ok(None);
        };
        let page = Page(coming.await.map_err(|_| ApiError::Unreadable)??);
        let list = page.0.root();
        let token = list.str_at(&["metadata", "continue"]);
        if let Some(token) = token.filter(|token| !token.is_empty()) {
            let fitting = page.items().count() * PAGE_BYTES / list.raw().len();
            let limit = fitting.clamp(1, self.most);
            self.fetch(&format!("limit={limit}&continue={}", api::escape(&token)));
        }
        Ok(Some(page))
    }

    /// Reads the whole list, and keeps what `pick` makes of each item.
    pub async fn collect<T>(
        mut self,
        mut pick: impl FnMut(Json<'_>) -> T,
    ) -> Result<Vec<T>, ApiError> {
        let mut picked = Vec::new();
        while let Some(page) = self.next().await? {
            picked.extend(page.items().map(&mut pick));
        }
        Ok(picked)
    }
}
