//! The service of the list rows.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{borrow::Cow, error::Error, fs};

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use tonic::{Request, Response, Result, Status};

use crate::pb::{ListRequest, Page};

tonic::include_proto!("shop.v1.Orders");

pub struct Orders {
    pages: &'static [Page],
    listed: AtomicUsize,
}

impl Orders {
    /// Decodes each file of a directory as a page.
    pub fn read(directory: Option<String>) -> Result<Self, Box<dyn Error>> {
        let mut pages = Vec::new();
        if let Some(directory) = directory {
            for file in fs::read_dir(directory)? {
                pages.push(Page::decode(fs::read(file?.path())?.as_slice())?);
            }
        }
        Ok(Self { pages: pages.leak(), listed: AtomicUsize::new(0) })
    }
}

#[tonic::async_trait]
impl orders_server::Orders for Orders {
    async fn list(&self, _: Request<ListRequest>) -> Result<Response<SharedPage>> {
        if self.pages.is_empty() {
            return Err(Status::failed_precondition("the server was started without PAGES"));
        }
        let turn = self.listed.fetch_add(1, Ordering::Relaxed);
        Ok(Response::new(SharedPage(Cow::Borrowed(&self.pages[turn % self.pages.len()]))))
    }

    async fn echo(&self, request: Request<Page>) -> Result<Response<Page>> {
        Ok(Response::new(request.into_inner()))
    }
}

/// A page that is encoded for each reply without being cloned.
#[derive(Debug, Default)]
pub struct SharedPage(Cow<'static, Page>);

impl Message for SharedPage {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.0.encode_raw(buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.0.to_mut().merge_field(tag, wire, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        self.0.to_mut().clear();
    }
}
