//! The service of the list rows.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{borrow::Cow, error::Error, fs};

use ntex_grpc::{BytePages, ByteString, Bytes, DecodeError, Message, MethodDef, ServiceDef, server};

use crate::pb::shop_v1::{ListRequest, OrdersEchoMethod, Page};

static LISTED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
pub struct Orders {
    pages: &'static [Page],
}

clone_for_each_connection!(Orders);

impl Orders {
    /// Decodes each file of a directory as a page.
    pub fn read(directory: Option<String>) -> Result<Self, Box<dyn Error>> {
        let mut pages = Vec::new();
        if let Some(directory) = directory {
            for file in fs::read_dir(directory)? {
                pages.push(Page::read(&mut Bytes::from(fs::read(file?.path())?))?);
            }
        }
        Ok(Self { pages: pages.leak() })
    }
}

#[server(crate::orders::Shop)]
impl Orders {
    /// A server that was started without PAGES lists an empty page.
    #[method(List)]
    async fn list(&self, _: ListRequest) -> SharedPage {
        match LISTED.fetch_add(1, Ordering::Relaxed).checked_rem(self.pages.len()) {
            Some(turn) => SharedPage(Cow::Borrowed(&self.pages[turn])),
            None => SharedPage::default(),
        }
    }

    #[method(Echo)]
    async fn echo(&self, page: Page) -> Page {
        page
    }
}

/// The generated definition would have List clone its reply, which Go's handler need not do.
pub struct Shop;

pub enum ShopMethods {
    List(ListMethod),
    Echo(OrdersEchoMethod),
}

impl ServiceDef for Shop {
    const NAME: &'static str = "shop.v1.Orders";
    type Methods = ShopMethods;

    fn method_by_name(name: &str) -> Option<ShopMethods> {
        match name {
            ListMethod::NAME => Some(ShopMethods::List(ListMethod)),
            OrdersEchoMethod::NAME => Some(ShopMethods::Echo(OrdersEchoMethod)),
            _ => None,
        }
    }
}

pub struct ListMethod;

impl MethodDef for ListMethod {
    const NAME: &'static str = "List";
    const PATH: ByteString = ByteString::from_static("/shop.v1.Orders/List");
    type Input = ListRequest;
    type Output = SharedPage;
}

/// A page that is encoded for each reply without being cloned.
#[derive(Debug, Default)]
pub struct SharedPage(Cow<'static, Page>);

impl Message for SharedPage {
    fn read(source: &mut Bytes) -> Result<Self, DecodeError> {
        Ok(Self(Cow::Owned(Page::read(source)?)))
    }

    fn write(&self, buffer: &mut BytePages) {
        self.0.write(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }
}
