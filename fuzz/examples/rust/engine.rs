//! A very small tensor engine, which stands for yours. It knows nothing of Strain.

use std::rc::Rc;

/// Strided f32 elements. A tensor with no `_owner` borrows its memory.
#[derive(Clone)]
pub struct Tensor {
    pub data: *const f32,
    pub shape: Vec<i64>,
    pub strides: Vec<i64>,
    pub offset: i64,
    pub _owner: Option<Rc<Vec<f32>>>,
}

/// Why a call makes no sense.
pub struct Error(pub &'static str);

impl Tensor {
    fn generate(shape: &[i64], element: impl Fn(i64) -> f32) -> Tensor {
        let owner = Rc::new((0..shape.iter().product()).map(element).collect::<Vec<_>>());
        let strides = (1..=shape.len())
            .map(|dim| shape[dim..].iter().product())
            .collect();
        let data = owner.as_ptr();
        Tensor {
            data,
            shape: shape.to_vec(),
            strides,
            offset: 0,
            _owner: Some(owner),
        }
    }

    /// The element whose row-major number is `flat`.
    fn at(&self, mut flat: i64) -> f32 {
        let mut position = self.offset;
        for (size, stride) in self.shape.iter().zip(&self.strides).rev() {
            position += flat % size * stride;
            flat /= size;
        }
        // Whoever made the tensor has promised that its layout fits its memory.
        unsafe { *self.data.offset(position as isize) }
    }

    /// A view. A dim may count from the end.
    pub fn transpose(&self, first: i64, second: i64) -> Result<Tensor, Error> {
        let rank = self.shape.len() as i64;
        let dim = |given: i64| match (-rank..rank).contains(&given) {
            true => Ok(given.rem_euclid(rank) as usize),
            false => Err(Error("a dim is out of range")),
        };
        let (first, second) = (dim(first)?, dim(second)?);
        let mut view = self.clone();
        view.shape.swap(first, second);
        view.strides.swap(first, second);
        Ok(view)
    }

    pub fn neg(&self) -> Tensor {
        Tensor::generate(&self.shape, |flat| -self.at(flat))
    }

    /// self + alpha * other, for operands of one shape.
    pub fn add(&self, other: &Tensor, alpha: f32) -> Result<Tensor, Error> {
        if self.shape != other.shape {
            return Err(Error("the shapes differ"));
        }
        Ok(Tensor::generate(&self.shape, |flat| {
            self.at(flat) + alpha * other.at(flat)
        }))
    }

    /// Of all the elements.
    pub fn sum(&self) -> Tensor {
        let count = self.shape.iter().product();
        let total = (0..count).fold(0.0, |total, flat| total + self.at(flat));
        Tensor::generate(&[], |_| total)
    }
}
